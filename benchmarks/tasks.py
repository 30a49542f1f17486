"""What one cluster task costs on one core, and how many bytes it sends on: the inputs of an estimate at scale.

python -m benchmarks.tasks FILE...
"""

import pickle
import sys
import time

from beam_nb.counts.statistics import Statistics
from beam_nb.learn.settings import Settings
from beam_nb.options import Options
from beam_nb.passes.count import CountPass
from beam_nb.passes.running import READING, sum_task
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.source import FileSource
from benchmarks.workloads import WORKLOADS


def main() -> None:
    print("| File | Rows per core-second | MB per core-second | MB shuffled | Seconds to add them to others |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for path in sys.argv[1:]:
        workload = next(one for one in WORKLOADS.values() if path.endswith(one.name + one.suffix))
        options = Options(target="1", family=workload.family) if workload.family else Options(plain=True)
        source = FileSource((path,), options, survey([path], options, "train"), "train")
        [task] = next(source.file_groups()).cut()
        start = time.process_time()
        sums = sum_task(CountPass(Settings()), task, None)
        rows = sums.pop(READING).rows["used"]
        sent = [pickle.dumps(part) for part in sums.values()]
        summed = time.process_time()
        for part in sent:
            pickle.dumps(Statistics.total([pickle.loads(part), pickle.loads(part)]))
        added, seconds, size = time.process_time() - summed, summed - start, sum(block.size for block in task.blocks)
        rates = f"{rows / seconds:,.0f} | {size / 1e6 / seconds:,.0f}"
        print(f"| {workload.name}, {size / 1e6:,.0f} MB | {rates} | {sum(map(len, sent)) / 1e6:.2f} | {added:.2f} |")


if __name__ == "__main__":
    main()

"""`beam-nb forget`."""

from argparse import Namespace
from collections import Counter

from beam_nb.cli.change import apply, change_by_rows, start_change
from beam_nb.errors import RunError, quoted_list
from beam_nb.model.combining import named_request, without
from beam_nb.model.model import Model
from beam_nb.model.recognising import KnownFiles, request_of
from beam_nb.sources.files.audit import Progress
from beam_nb.sources.files.identity import stamp_of

_AGAIN = "Give --again to take the same rows out once more."
_INFLUENCE = "The fitted weights hold some influence of these rows until the model is retrained without them."


def run(arguments: Namespace) -> None:
    job, before, source = start_change(arguments)
    files = [file for file in source.files() if file.size]
    requests = {file: named_request(arguments.batch) if arguments.batch else request_of(file) for file in files}
    served = [file for file in files if not arguments.again and before.history.has_served(requests[file])]
    if served:
        what = f"The batch {quoted_list([arguments.batch])} was" if arguments.batch else None
        what = what or f"The rows of {quoted_list([file.path for file in served], 3, 200)} were"
        job.console.note(f"{what} forgotten already. {_AGAIN}")
    for file in served:
        del requests[file]
    known = KnownFiles(before.history, source)
    # A file that grew between updates has a record for each of its earlier lengths too.
    prefixes = {file: [prefix.record for prefix in known.prefixes(file)] for file in requests}
    records = [record.digest for held in prefixes.values() for record in held]
    are_held = all(held and held[-1].size == file.size for file, held in prefixes.items())
    changed: list[Model] = []

    def change(model: Model, part: Model) -> Model:
        meanwhile = [model.history.has_served(request) for request in requests.values() if not arguments.again]
        if any(meanwhile) and not all(meanwhile):
            raise RunError("Another run forgot some of these files meanwhile. Nothing was changed; run it again.")
        if any(meanwhile):
            job.console.note(f"These rows were forgotten already. {_AGAIN}")
            return model
        others = Counter(records) - Counter(record.digest for record in part.history.files)
        grown = list(others.elements()) if are_held else []
        changed[:] = [without(model, part, set(requests.values()), model.settings.updated(job.options), grown)]
        return changed[0]

    if served and not requests:
        apply(job.console, arguments, arguments.model, lambda model: model)
    else:
        change_by_rows(job, source, {stamp_of(file): Progress(file.size) for file in served}, change)
    if changed and changed[0].fit:
        (job.console.note if arguments.json else print)(_INFLUENCE)

"""The Beam transforms, and the code that runs them.

Read these three first:

    combine.py    the CombineFn, which adds up each class's (count, sum vector)
    train.py      Train, which gives the model as a side output
    classify.py   Classify, which takes the model as a side input

run_pass.py builds the graph that Train, Evaluate and Drift share. launch/ runs the commands' pipelines on a runner, and
on_dask/ translates pipelines for Dask.
"""

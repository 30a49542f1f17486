"""The learner of gradient-boosted trees, which `--boost` adds for columns that interact in threes or more.

inputs.py    turns each number and category into ordered bins that a tree can split
boosting.py  grows the trees, with the kernels of _growing.pyx
learner.py   proposes them to the blend, and stores them
"""

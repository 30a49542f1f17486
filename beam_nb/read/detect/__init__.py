"""Schema detection: decides the kind of each column from a preview of the rows and from the user's options.

Start at `rules.py`, whose ordered list of rules decides every column, and which maps each reason that `train` prints
for a left-out column to its rules. `columns.py` has the steps around the rules, from a preview to a whole schema.

    profile.py, facts.py    what is known of a column before any rule is tried
    measures.py, ids.py, dates.py, by_labels.py    the tests that the rules apply
    target.py               which column is the target, and which have other roles
    family_choice.py        which family a feature column gets
    gaps.py                 which words mark missing values
    rows.py                 detection for the rows that a program holds, as opposed to files
    declared.py             a schema from columns that a program declares, without detection
    adapting.py             a stored model's schema, adapted to the options for a new input
"""

"""Turns the counts of all rows, and a sample of them, into a model. docs/formulas.md gives the mathematics.

The plain model needs only the counts; see plain/. The fitted model is made in these steps:

    sample/            chooses the training rows that the learners see, during the counting pass
    count_tables.py    lays out the counts of all rows by feature
    predictors/        computes Naive Bayes statistics, such as log ratios, from those counts
    encoded_sample.py  expresses the sampled rows in the bins and tokens of those counts
    learners.py        lists the learners: weights/, text/, linear/ and trees/. learner.py is their protocol.
    solver/            penalised logistic regression, on which the weights and the blend are fitted
    training.py        fits each learner, and blends them into a Fit
    compiling.py       turns a Fit into the AdditiveModel that scores rows
    fit.py             the Fit itself, and how it follows update, merge and forget

These words have one meaning throughout:

    token      a value that is counted: a category, a word, a word pair, a character 4-gram or a vector's id
    cell       a column's bin or category; a gap has a cell too
    predictor  a number for each row and class, computed from the counts, such as log P(class | cell) / P(class)
    weight     the fitted coefficient of a predictor. A row's own weight is always called a row weight.
    count      a sum of row weights, which is a number of rows when the user gives no row weights
    group      rows that are not independent of each other, such as those of one customer
    unit       the row weight of one independent row: the total row weight over the effective sample size

Where a row may have several labels, class 0 counts every row, and the labels are the classes after it.
"""

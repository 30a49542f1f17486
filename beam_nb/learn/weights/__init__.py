"""The base learner, which gives each Naive Bayes predictor a weight, so that correlated columns do not count twice.

score(row, class) = log prior + offset[class] + the sum of weight * predictor + the corrections of the row's tokens

parameters.py   what is fitted
design.py       the leave-one-out predictors of the sampled rows; softmax_design.py and sigmoid_design.py build it
fitting.py      the steps of a fit, with tempering.py, pair_search.py and corrections.py
compiling.py    multiplies the weights into the tables that score rows
storing.py      the arrays of the model file
changing.py     what update, merge and forget do to the parameters, after renumbering.py
learner.py      all of the above behind the protocol of a learner
"""

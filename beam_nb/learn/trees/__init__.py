"""The learner of gradient-boosted trees, which `--boost` adds."""

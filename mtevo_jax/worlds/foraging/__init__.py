"""The foraging world of Heinerman et al. (2017)."""

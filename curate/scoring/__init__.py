"""Evaluation of keyphrase predictions, and two unsupervised baselines that generate them."""

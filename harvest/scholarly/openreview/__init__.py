"""OpenReview: submissions with every version of their PDF, and the replies to them."""

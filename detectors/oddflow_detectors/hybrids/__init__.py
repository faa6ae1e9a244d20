"""Methods that combine supervised and unsupervised parts."""

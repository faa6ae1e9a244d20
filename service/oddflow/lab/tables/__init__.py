"""Delimited text as users save it (`reader`), and tables as features and labels (`datasets`)."""

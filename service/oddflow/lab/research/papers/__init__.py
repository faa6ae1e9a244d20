"""One module a paper, each with `reproduce(folder, seeds, report)`."""

PAPERS = {
    "ga-ldof": "ga_ldof",
    "random-forest-hybrid": "forest",
    "infrequent-patterns-ccfsrfg": "infrequent",
    "nmf-univariate": "nmf",
    "fuzzy-lda": "fuzzy",
}

"""Slips that have one sure cure, mended before the code runs: asking the model again takes many seconds."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

_NAMES_IN = {
    "scipy": "stats",
    "scipy.stats": "anderson chi2_contingency f_oneway kendalltau kruskal kstest kurtosis linregress mannwhitneyu "
    "normaltest pearsonr shapiro skew spearmanr ttest_1samp ttest_ind ttest_rel wilcoxon zscore",
    "sklearn.linear_model": "LinearRegression LogisticRegression",
    "sklearn.metrics": "accuracy_score mean_absolute_error mean_squared_error r2_score",
    "sklearn.model_selection": "cross_val_score train_test_split",
    "sklearn.preprocessing": "LabelEncoder MinMaxScaler OneHotEncoder StandardScaler",
}
_IMPORTS = {name: f"from {module} import {name}" for module, names in _NAMES_IN.items() for name in names.split()} | {
    "math": "import math",
    "plt": "import matplotlib.pyplot as plt",
    "scipy": "import scipy",
    "statistics": "import statistics",
}


def imports(undefined: Iterable[str]) -> list[ast.stmt]:
    return [ast.parse(_IMPORTS[name]).body[0] for name in sorted(undefined) if name in _IMPORTS]


def respell_columns(statements: Sequence[ast.stmt], tables: Mapping[str, Sequence[str]]) -> None:
    """`df["Unit Price"]` becomes `df["unit_price"]`, unless the code may have made a column of that name."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    if any(isinstance(node, ast.Attribute) and node.attr in ("columns", "rename") for node in nodes):
        return
    lookups = [found for node in nodes for found in _lookups(node, tables)]
    written = Counter(node.value for node in nodes if isinstance(node, ast.Constant))
    written.update(node.arg for node in nodes if isinstance(node, ast.keyword))  # As in agg(Total=...).
    looked_up = Counter(label.value for label, _ in lookups)
    real = {label for labels in tables.values() for label in labels}
    for label, labels in lookups:
        alike = [other for other in labels if _letters(other) == _letters(str(label.value))]
        if len(alike) == 1 and label.value not in real and written[label.value] == looked_up[label.value]:
            label.value = alike[0]


def _lookups(node: ast.AST, tables: Mapping[str, Sequence[str]]) -> Iterator[tuple[ast.Constant, Sequence[str]]]:
    match node:
        case ast.Subscript(ast.Name(table), key, ast.Load()) if table in tables:
            for label in key.elts if isinstance(key, ast.List) else [key]:
                if isinstance(label, ast.Constant) and isinstance(label.value, str):
                    yield label, tables[table]


def _letters(label: str) -> str:
    return re.sub(r"[\s_]", "", label.lower())

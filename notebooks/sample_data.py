"""Invented data for the notebooks in this folder."""

from pathlib import Path

import numpy as np
import pandas as pd

PRICES = {"basic": 20.0, "plus": 45.0, "pro": 120.0}


def make_sales(rows=2000, seed=7):
    """Orders from October to March. In March, buyers move from pro to basic; prices and customers stay the same."""
    random = np.random.default_rng(seed)
    day = pd.Timestamp("2025-10-01") + pd.to_timedelta(np.sort(random.integers(0, 182, rows)), "D")
    usual, march = (random.choice(list(PRICES), rows, p=mix) for mix in ([0.4, 0.35, 0.25], [0.55, 0.35, 0.1]))
    sales = pd.DataFrame(
        {
            "day": day,
            "customer": random.integers(1, rows // 4, rows),
            "region": random.choice(["North", "South", "East", "West"], rows),
            "product": np.where(day.month == 3, march, usual),
            "units": random.integers(1, 5, rows),
        }
    )
    sales["price"] = sales["product"].map(PRICES)
    return sales.assign(revenue=sales.units * sales.price)


def make_messy_customers(seed=7):
    random = np.random.default_rng(seed)
    customers = pd.DataFrame(
        {
            "id": range(200),
            "country": random.choice(["France", "france ", "FRANCE", "Spain", " spain", "Italy"], 200),
            "age": random.choice(["23", "35", "41", "58", "unknown"], 200),
        }
    )
    return pd.concat([customers, customers.head(12)], ignore_index=True)


def write_exports(folder, count):
    """Files of orders. Three in every ten have a fault. Returns their paths."""
    Path(folder).mkdir(exist_ok=True)
    paths = [Path(folder, f"orders-{number:02}.csv") for number in range(count)]
    for number, path in enumerate(paths):
        orders = make_sales(rows=200, seed=number).rename_axis("order").reset_index()
        if number % 10 == 3:
            orders = pd.concat([orders, orders.head(5)])
        elif number % 10 == 6:
            orders.loc[[20, 90], "revenue"] = None
        elif number % 10 == 9:
            orders.loc[150, "revenue"] *= -1
        orders.to_csv(path, index=False)
    return paths

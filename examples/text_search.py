"""From labelled texts to a search index, and a list of the labels to doubt.

    pip install sentence-transformers faiss-cpu
    python examples/text_search.py tickets.csv "my card has not come yet" "why was I charged twice?"

The CSV file has a header, and columns named text and category.
"""

import argparse
import csv

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer

import rgml_numba as rg
from rgml_numba.evaluation import mislabel

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def read_texts(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        table = csv.DictReader(file)
        if not {"text", "category"} <= set(table.fieldnames or ()):
            raise SystemExit(f"{path} needs columns named text and category, but has {table.fieldnames}")
        rows = list(table)
    return [row["text"].strip() for row in rows], [row["category"] for row in rows]


def index_with(metric):
    """A faiss index that holds the learned map, so it takes raw embeddings and needs no rgml_numba to serve."""
    width, n_features = metric.components.shape
    linear = faiss.LinearTransform(n_features, width, True)  # x ↦ A x + b
    faiss.copy_array_to_vector(metric.components.astype(np.float32).ravel(), linear.A)
    faiss.copy_array_to_vector((-metric.components @ metric.offset).astype(np.float32), linear.b)
    linear.is_trained = True
    index = faiss.IndexPreTransform(faiss.IndexFlatL2(width))
    if metric.normalize:
        index.prepend_transform(faiss.NormalizationTransform(width))
    index.prepend_transform(linear)
    return index


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("queries", nargs="+")
    parser.add_argument("--noise", type=float, default=0, help="first make this share of the labels wrong")
    options = parser.parse_args()
    texts, labels = read_texts(options.file)
    if options.noise:
        labels = mislabel(labels, options.noise, seed=0)

    encoder = SentenceTransformer(ENCODER)
    X = encoder.encode(texts, show_progress_bar=True)
    model = rg.fit(rg.NoiseAware(), X, labels)

    index = index_with(model.metric)
    index.add(X)
    queries = encoder.encode(options.queries)
    _, found = index.search(queries, min(5, len(texts)))
    for query, label, rows in zip(options.queries, rg.predict(model, queries), found, strict=True):
        print(f"\n{query}  →  {label}")
        for row in rows:
            print(f"  [{labels[row]}] {texts[row]}")

    doubtful = np.argsort(model.label_trust)[: np.count_nonzero(model.label_trust < 0.5)]
    print(f"\n{len(doubtful)} of {len(texts)} labels are more likely wrong than right.")
    for row in doubtful[:10]:
        print(f"  row {row + 1}: [{labels[row]} → {model.suggested_labels[row]}] {texts[row]}")


if __name__ == "__main__":
    main()

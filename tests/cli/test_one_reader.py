"""A column means the same in a file and in a frame, and a model remembers what was decided about it."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rgml_numba as rg
from rgml_numba.data.supervision.labels import matched

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")
N = 60
STEPS = np.arange(N) * 7 % N


def table_of(cells, name="c"):
    return pd.DataFrame({"x": np.sin(np.arange(1, len(cells) + 1)), name: cells})


class InPython:
    def fit(self, cells, name="c", **choices):
        self.name = name
        with warnings.catch_warnings(record=True, action="always") as caught:
            self.model = rg.fit(rg.Euclidean(), table_of(cells, name), columns=rg.Columns(**choices))
        self.notices = " ".join(str(warning.message) for warning in caught)
        return self

    def __call__(self, cells):
        return rg.encode(self.model, table_of(cells, self.name))[:, 1:]


class ByCommand:
    def __init__(self, rgml):
        self.rgml = rgml

    def fit(self, cells, name="c", gaps=(), dates=(), decimal=None, categories=()):
        self.name = name
        table_of(cells, name).assign(label=np.arange(len(cells)) % 2).to_csv("train.csv", index=False)
        options = [f"--gap={gap}" for gap in gaps] + [f"--category {column}" for column in categories]
        options += [f"--date {column}={dates[column]}" for column in dates]
        options += [f"--decimal {decimal}"] * bool(decimal)
        self.notices = self.run(f"fit train.csv -o model --method euclidean --no-score {' '.join(options)}")[1]
        self.model = rg.load("model")
        return self

    def __call__(self, cells):
        table_of(cells, self.name).to_csv("later.csv", index=False)
        Z = pd.read_csv(io.StringIO(self.run("transform model later.csv")[0]))
        Z = Z.filter(regex=r"^z\d").to_numpy()
        return (np.linalg.solve(self.model.components, Z.T).T + self.model.offset)[:, 1:]

    def run(self, command):
        result = self.rgml(command, status=None)
        if "rgml: error:" in result[1]:
            raise ValueError(result[1])
        return result


@pytest.fixture(params=["frame", "file"])
def fit(request, rgml):
    return (InPython() if request.param == "frame" else ByCommand(rgml)).fit


def assert_reads(read, cells, expected):
    np.testing.assert_allclose(read(cells)[:, 0], expected, rtol=1e-12, atol=1e-6)


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(".,", ",."))


AMOUNTS = STEPS * 123.25 - 500


@pytest.mark.parametrize(
    "spell",
    [
        *("{}%".format, "${:,.2f}".format, "{:,.2f} kg".format, "CHF {:_.2f}".format, "{} m2".format),
        *("kr {:.2f}".format, "Rs. {:,.2f}".format),
        *(german, lambda v: german(v) + " €", lambda v: f"{v}".replace(".", ",")),
        lambda v: f"${v:,.2f}" if v > 0 else f"$({-v:,.2f})",
        lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})",
        lambda v: f"{abs(v):,.2f}" + "-" * (v < 0),
    ],
)
def test_an_amount_is_its_number(fit, spell):
    cells = [spell(value).replace("_", "'") for value in AMOUNTS.tolist()]
    assert_reads(fit(cells), cells, AMOUNTS)


def test_an_accountants_dash_is_zero_and_a_bare_one_is_a_gap(fit):
    read = fit([f"${value:,.2f}" for value in AMOUNTS] + ["$-"])
    assert_reads(read, ["$-", " $ -  ", "-", "$1,00,000"], [0, 0, np.median([*AMOUNTS, 0]), 100_000])


def test_another_unit_is_refused_by_name(fit):
    read = fit([f"{value} kg" for value in AMOUNTS])
    assert_reads(read, ["5 KG", "6kg", "7"], [5, 6, 7])
    for later in ["5 lb", "6 lb"], ["5 kg", "6 lb"]:
        with pytest.raises(ValueError, match=r"lb.* is not in the unit 'kg'"):
            read(later)


def test_milli_is_not_mega(fit):
    with pytest.raises(ValueError, match=r"MW.* is not in the unit 'mW'"):
        fit([f"{value} mW" for value in AMOUNTS])(["5 MW"])


@pytest.mark.parametrize(("name", "spell"), [("price", "${}".format), ("code", "{} kg".format)])
def test_whole_amounts_with_a_unit_are_neither_ids_nor_codes(fit, name, spell):
    assert_reads(fit([*map(spell, STEPS)], name), [spell(5)], [5])


def test_a_sheets_text_is_read_as_training_wrote_it_and_its_numbers_as_they_are(rgml):
    rg.save(InPython().fit([*map(german, AMOUNTS)]).model, "model")
    for cell, value in ("1.250", 1250.0), (1.125, 1.125):
        pd.DataFrame({"x": [0], "c": [cell]}).to_excel("one.xlsx", index=False)
        pd.DataFrame({"x": [0], "c": [value]}).to_parquet("one.parquet")
        assert rgml("transform model one.xlsx")[0] == rgml("transform model one.parquet")[0]


def test_a_unit_that_the_model_lacks_is_one_for_all_chunks(rgml):
    rg.save(InPython().fit(AMOUNTS).model, "model")
    table_of(["5 kg", "6 kg", "7 lb"]).to_csv("later.csv", index=False)
    assert "'7 lb' is not in the unit 'kg'" in rgml("transform model later.csv --chunk-rows 1", status=2)[1]


def test_a_lone_row_is_not_split_at_the_spaces_of_its_date(rgml):
    rg.save(InPython().fit(pd.date_range("2020", periods=N)).model, "model")
    for name, cell in ("words", "1 Feb 2020"), ("iso", "2020-02-01"):
        pd.DataFrame({"x": [1], "c": [cell]}).to_csv(f"{name}.csv", index=False)
    assert rgml("transform model words.csv")[0] == rgml("transform model iso.csv")[0]


def test_a_thousands_multiplier_is_never_dropped_from_some_cells(fit):
    assert "several units" in fit([f"{step}k" if step % 3 else f"{10 * step}" for step in STEPS]).notices


@pytest.mark.parametrize(("mark", "spelt"), [(999, "999.0"), ("unknown", "Unknown"), (999, "999 kg")])
def test_a_mark_of_the_users_own_is_remembered(fit, mark, spelt):
    unit = " kg" * spelt.endswith("kg")
    read = fit([f"{20.5 * step}{unit}" for step in STEPS] + [spelt] * 3, gaps=[mark])
    np.testing.assert_allclose(read([spelt, "41"]), [[np.median(20.5 * STEPS), 1], [41, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("spell", "own", "foreign", "value"), [(german, "2,5", "2.5", 1250), ("{:,.2f}".format, "2.5", "2,5", 1.25)]
)
def test_other_rows_never_change_what_a_cell_means(fit, spell, own, foreign, value):
    read = fit([*map(spell, AMOUNTS)])
    assert_reads(read, ["1.250", own], [value, 2.5])
    assert_reads(read, [foreign], [2.5])
    with pytest.raises(ValueError, match=r"'1.250'.* could have a decimal mark or a thousands mark"):
        read(["1.250", foreign, foreign + "5", foreign + "1"])


def test_a_lone_cell_is_read_as_training_wrote_it(rgml):
    for cells, value in ([*map(german, AMOUNTS)], 1250), (AMOUNTS, 1.25):
        model = InPython().fit(cells).model
        assert rg.encode(model, pd.DataFrame({"x": ["0"], "c": ["1.250"]}))[0, 1] == value
        rg.save(model, "model")
        pd.DataFrame({"x": ["0"], "c": ["1.250"]}).to_csv("one.csv", index=False)
        pd.DataFrame({"x": [0], "c": [value]}).to_parquet("one.parquet")
        assert rgml("transform model one.csv")[0] == rgml("transform model one.parquet")[0]


def test_small_numbers_may_come_with_the_other_decimal_mark(fit):
    assert_reads(fit(STEPS / 32), ["1,065", "0,5", "0,25"], [1.065, 0.5, 0.25])


def test_the_user_settles_a_decimal_mark(fit):
    assert_reads(fit(["1,250", "12", "2,500", "7", "8"], decimal=","), ["12"], [12])
    assert fit(["1.250", "12", "2.500"], decimal=",").model.schema.encodings[1].fill == 1250


@pytest.mark.parametrize(
    "levels",
    [
        ["AA", "Aa", "aa"],
        ["AA"] * 18 + ["Aa"],
        ["AA"] * 18 + ["Aa", "uncalled"],
        ["AABB", "AaBb", "aabb", "other"],
        ["CO", "Co", "Ni"],
        ["1.1", "1.10", "beta", "rc"],
        [10**18 + 1, 10**18 + 2, 10**18 + 3],
        ["1,2", "2,3", "1", "3"],
        ["+", "-", None],
        ["NA", "EU", "AS", None],
    ],
    ids=lambda levels: str(levels[-2:]),
)
def test_distinct_levels_stay_distinct(fit, levels):
    codes = fit(levels * 20)(distinct := [*dict.fromkeys(levels)])
    assert len(np.unique(codes.round(6), axis=0)) == len(distinct)
    assert {*codes.round(6).ravel()} == {0, 1}


@pytest.mark.parametrize("levels", [["+", "-", "++"], ["NA", "EU", "AS"], ["none", "some", "much"]])
def test_a_later_gap_is_no_real_level(fit, levels):
    np.testing.assert_allclose(fit(levels * 20)([None, "?"]), 1 / 3)


@pytest.mark.parametrize(
    "cells", [["Red"] * 28 + ["red", "RED."] + ["Blue"] * 30, ["Red", "red", "Blue", "blue"] * 15]
)
def test_slips_are_one_level_with_a_notice(fit, cells):
    read = fit(cells)
    assert (read.model.schema.encoded_names, "slips of one level" in read.notices) == (("x", "c=red"), True)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("c", ["01960", "90210", "10001"]), ("zip", [1960, 90210, 10001]), ("PostalCode", [1960, 90210, 10001])],
)
def test_postal_codes_are_levels_however_they_are_padded(fit, name, cells):
    read = fit(cells * 20, name)
    assert read.model.schema.kinds[name] == "category"
    for later in ["01960"], [1960], [1960.0]:
        np.testing.assert_allclose(read(later), [[0, 1, 0]], atol=1e-9)


def test_a_sorted_quantity_is_no_id(fit):
    income = np.sort(np.random.default_rng(0).choice(100_000, N, replace=False))
    assert fit(income, "income").model.feature_names == ("x", "income")
    assert fit(income, "customer_id").model.feature_names == ("x",)
    assert "'c'" in fit(["same"] * N).notices


DAYS = pd.Timestamp("2020-11-01") + pd.to_timedelta(STEPS * 5, "D")


@pytest.mark.parametrize(
    "layout", ["%Y%m%dT%H%M%S", "%d-%b-%y", "%B %d %Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m-%d %H:%M:%S UTC"]
)
def test_dates_are_days_in_any_clear_spelling(fit, layout):
    read, days = fit(DAYS.strftime(layout)), (DAYS - pd.Timestamp(0)).days
    for later in layout, "%Y-%m-%d", "%d %b %Y":
        assert_reads(read, DAYS.strftime(later), days)


def test_dates_with_a_word_among_them_are_not_called_ids(fit):
    cells = [*pd.date_range("2020", periods=N).strftime("%Y%m%d %H:%M"), "unknown"]
    assert "left out as dates" in fit(cells).notices
    assert_reads(fit(cells, gaps=["unknown"]), ["1970-01-03"], [2])


def test_months_and_times_of_day_are_quantities(fit):
    assert_reads(fit(DAYS.strftime("%Y-%m")), ["1970-02"], [31])
    assert_reads(fit([f"{step % 24}:{step:02}" for step in STEPS]), ["6:00 PM"], [0.75])


def test_the_user_settles_the_order_of_dates(fit):
    unclear = [f"{1 + step % 12:02}/{1 + step // 12:02}/1970" for step in STEPS]
    assert "no one clear layout" in fit(unclear).notices
    for order, day in ("dmy", 33), ("%m/%d/%Y", 60):
        assert_reads(fit(unclear, dates={"c": order}), ["03/02/1970"], [day])
    assert_reads(fit(DAYS.strftime("%Y%m%d").astype(int), dates={"c": "ymd"}), [19700105], [4])


def test_ordered_categories_keep_their_order_across_chunks():
    orders = ["low", "high"], ["low", "mid", "high"], ["mid", "high", "top"]
    chunks = [pa.DictionaryArray.from_arrays([*range(len(order))], order, ordered=True) for order in orders]
    table = pa.table({"c": pa.chunked_array(chunks)})
    parts = [rg.summarize(pa.table({"c": chunk}), [0] * len(chunk)) for chunk in chunks]
    for model in rg.fit(rg.Euclidean(), table), rg.fit(rg.Euclidean(), rg.merge(*parts)):
        assert rg.encode(model, table).ravel().tolist() == [0, 2, 0, 1, 2, 1, 2, 3]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["wet", "wet ", "dry", " dry"], ("dry", "wet")),
        (["é", "e\u0301", "a", "a"], ("a", "é")),
        (["1", "1.0", "2", "2"], ("1", "2")),
        ([" wet", " wet", " dry", " dry"], (" dry", " wet")),
    ],
)
def test_python_matches_labels_as_the_command_does(labels, classes):
    X, y = np.random.default_rng(0).normal(size=(N, 2)), np.repeat(labels, N // 4)
    chunks = [rg.summarize(X[row : row + 15], y[row : row + 15], first_row=row) for row in range(0, N, 15)]
    assert rg.fit(rg.RGML(), X, y.tolist()).classes == rg.merge(*chunks).classes == classes
    assert rg.fit(rg.RGML(), pd.DataFrame(X), pd.Series(y)).classes == classes


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ([" wet", "Dry", "damp", None], ["wet", "dry"], ["wet", "dry", "damp", None]),
        (["AA ", "aA"], ["AA", "Aa"], ["AA", "aA"]),
        ([1, "0", "TRUE"], [False, True], [True, False, True]),
        ([1, 2], ["1.0", "2.0"], ["1.0", "2.0"]),
    ],
)
def test_a_later_label_is_the_one_class_that_it_spells(labels, classes, expected):
    assert repr(matched(np.array(labels, object), classes).tolist()) == repr(expected)


def test_labels_that_differ_in_case_stay_apart_with_a_notice():
    with pytest.warns(rg.DataWarning, match="differ only in spelling.*'Wet', 'wet'"):
        assert len(rg.fit(rg.RGML(), table_of(STEPS / 7), ["wet", "Wet", "dry"] * 20).classes) == 3


@pytest.mark.parametrize(
    ("name", "column"), [("brackets_are_negative", "profit"), ("dash_is_zero", "discount")]
)
def test_the_shared_accounts_read_rightly(rgml, shared, name, column):
    frame = pd.read_csv(path := shared / "cases" / "files" / f"{name}.csv")
    rgml(f"fit {path} -o model --no-score")
    plain = frame[column].str.replace("$-", "0").str.replace("(", "-").str.replace(r"[$,)]", "", regex=True)
    assert (
        rg.load("model").components.tolist()
        == rg.fit(rg.RGML(), frame.iloc[:, :2], frame.label).components.tolist()
    )
    np.testing.assert_array_equal(rg.encode(rg.load("model"), frame)[:, 0], plain.astype(float))


def test_a_dash_for_the_cents_is_no_minus(fit):
    assert_reads(
        fit([f"{german(value)} €" for value in AMOUNTS]), ["370,- €", "1.250,-", "5,50-"], [370, 1250, -5.5]
    )


def test_units_that_differ_by_case_and_shares_that_lack_their_sign_are_not_one(fit):
    with pytest.raises(ValueError, match="not in the unit 'MB'"):
        fit([f"{value} MB" for value in AMOUNTS])(["70 Mb"])
    assert "several units" in fit([f"{step}%" if step % 2 else f"{step / 100}" for step in STEPS]).notices


def test_typed_fractions_do_not_overrule_text_or_the_user():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 0.1], "v": ["3.700", "1.866", "907", "5.264"]})
    model = rg.fit(rg.Euclidean(), frame, columns=rg.Columns(decimal=","))
    assert rg.encode(model, frame)[:, 1].tolist() == [3700, 1866, 907, 5264]
    with pytest.raises(ValueError, match=r"'3.700', which could have a decimal mark"):
        rg.fit(rg.Euclidean(), frame.assign(w=["1,5", "2,25", "3,5", "7,1"]))


def test_a_later_date_that_may_begin_with_its_year_is_refused(fit):
    with pytest.raises(ValueError, match="'21-03-04' is not clear"):
        fit(DAYS.strftime("%Y-%m-%d"))(["21-03-04"])


@pytest.mark.parametrize(("layout", "order"), [("%d.%m.%y", "dmy"), ("%d%m%Y", "dmy"), ("%y%m%d", "%y%m%d")])
def test_a_given_order_reads_bare_digits(fit, layout, order):
    cells = [cell.lstrip("0") for cell in DAYS.strftime(layout)]
    assert_reads(fit(cells, dates={"c": order}), cells, (DAYS - pd.Timestamp(0)).days)


def test_a_later_command_takes_the_order_of_dates(rgml):
    ByCommand(rgml).fit(DAYS.strftime("%Y-%m-%d"))
    for name, cell in ("iso", "2021-03-04"), ("unclear", "04/03/2021"):
        table_of([cell]).to_csv(f"{name}.csv", index=False)
    assert rgml("transform model unclear.csv --date c=dmy")[0] == rgml("transform model iso.csv")[0]


def test_a_later_row_is_read_or_refused_and_never_skipped(rgml):
    pd.DataFrame({"shop": ["BP", "Total"] * 30, "age": AMOUNTS, "w": STEPS / 8}).to_csv(
        "train.csv", index=False
    )
    rgml("fit train.csv --label shop -o model --no-score")
    Path("later.csv").write_text("shop,age,w\nShell,30,2.5\nBP,20,1.5\nTotal,31,3.5\n")
    assert rgml("transform model later.csv")[0].count("\n") == 4
    for cells in "30 y,2 lb", "old,heavy":
        Path("later.csv").write_text(f"shop,age,w\nBP,{cells}\nShell,30,2.5\nEsso,20,1.5\n")
        assert "line 2" in rgml("transform model later.csv", status=2)[1]

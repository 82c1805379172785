"""A history gives the same counts however it was saved, or an error that names the cause."""

import json

import pytest

from ebb.errors import InputError
from ebb.inputs.files.history.load import load_history
from ebb.simulation.history import matched
from harness import builders as b
from harness.simulated import deployment

CLEAN = "time,workload,replicas\n2026-01-31 23:00,web,12\n2026-02-01 01:30,web,3\n"
WANT = {deployment("web"): [(0, 12), (9000, 3)]}
HPA = b.autoscaler("api", 1)
HPA["metadata"]["name"] = "api-scaler"
CLUSTER = b.cluster(
    [b.deployment(name, 1) for name in ("web", "api", "twin")],
    b.deployment("twin", 1, ns="other"),
    HPA,
)


@pytest.fixture
def read(tmp_path):
    def read(content, day_first=None):
        path = tmp_path / "history"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        history, read.warnings = matched(load_history(path, day_first), CLUSTER)
        first = min(series[0][0] for series in history.values())
        return {
            ref: [(at - first, replicas) for at, replicas in points]
            for ref, points in history.items()
        }

    return read


def wide(first, second, counts=("12", "3"), name="web"):
    return f"Time;{name}\n{first};{counts[0]}\n{second};{counts[1]}\n"


def counts(*texts):
    return wide("2026-01-31 23:00", "2026-02-01 01:30", texts)


def noted(heading, first, second):
    return f"Time,web,{heading}\n2026-01-31 23:00,12,{first}\n2026-02-01 01:30,3,{second}\n"


def prometheus(**series):
    stated = {
        "metric": {"namespace": "default", "deployment": "web"},
        "values": [[1769900400, "12"], [1769904000.5, "NaN"], [1769909400, "3"]],
    }
    result = [{key: value for key, value in (stated | series).items() if value is not None}]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t").encode("utf-16"), id="Excel's Unicode text"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(f"sep=,\nTime series für web,,\n\n{CLEAN}".encode("cp1252"), id="titles"),
        pytest.param(f"Date,2026-02-02\n{CLEAN}", id="a title that starts like a header"),
        pytest.param(CLEAN.replace("\n", "\n,,\n\n"), id="blank rows"),
        pytest.param(CLEAN + CLEAN, id="two exports joined"),
        pytest.param(
            "Replicas, Namespace, Deployment, Date, Time (UTC)\n"
            "3, default, web, 2026-02-01, 01:30\n12, default, web, 2026-01-31, 23:00\n",
            id="other columns, newest first",
        ),
        pytest.param(counts("12,00", "3,00"), id="decimal commas"),
        pytest.param(counts("11,625", "3,2"), id="averages"),
        pytest.param(wide("31.01.2026 23:00", "01.02.2026 01:30"), id="day first"),
        pytest.param(wide("1/31/26 11:00 PM", "2/1/26 1:30 AM"), id="month first"),
        pytest.param(wide("01/02/2026 08:00", "01/02/2026 10:30"), id="either order does"),
        pytest.param(wide("31 Jan 2026 23:00", "Feb 1, 2026 1:30 am"), id="month names"),
        pytest.param(wide("2026-03-29T01:00+01:00", "2026-03-29T04:30+02:00"), id="offsets"),
        pytest.param(wide("2026-03-29 01:00 GMT+1", "2026-03-29 04:30 GMT+2"), id="GMT offsets"),
        pytest.param(wide(1769900400, 1769909400), id="Unix seconds"),
        pytest.param(wide(1769900400000, 1769909400000), id="milliseconds"),
        pytest.param(wide("46053,9583333", "46054,0625"), id="spreadsheet days"),
        pytest.param(CLEAN.replace("web", "deploy/default/web"), id="a whole name"),
        pytest.param(
            '"Time","{deployment=""web"", namespace=""default""}"\n'
            "2026-01-31 23:00:00,12\n2026-01-31 23:30:00,\n2026-02-01 01:30:00,3",
            id="Grafana",
        ),
        pytest.param(noted("Notes", "", '"sale, day 1"'), id="a notes column"),
        pytest.param(noted("Ticket", "4711", "see above"), id="a number among the notes"),
        pytest.param(noted("Why", "time to scale", ""), id="a note that starts like a heading"),
        pytest.param(noted("Namespace", "default", "default"), id="a namespace beside counts"),
        pytest.param(CLEAN + CLEAN.partition("\n")[0], id="the header again below"),
        *(
            pytest.param(CLEAN.replace("time,workload,replicas", header), id=header)
            for header in (
                "Timestamp,App,Replica count",
                "ts,deployment_name,desired_replicas",
                "Zeitpunkt,Service,Pods",
                ",Workload name,Number of pods",
                "Time,Series,Value",
            )
        ),
        pytest.param(
            "Datum;Uhrzeit;web\n31.01.2026;23:00;12\n01.02.2026;01:30;3\n", id="date and time apart"
        ),
        *(
            pytest.param(wide("2026-01-31 23:00", "2026-02-01 01:30", name=legend), id=legend)
            for legend in (
                "default - web",
                "web (default)",
                "default:web",
                "web.default",
                "web replicas",
                "Replicas: default/web",
                "Deployment web",
                "deployment=web, namespace=default",
                'kube_deployment_spec_replicas{deployment="web", job="a:b"}',
            )
        ),
        pytest.param(prometheus(), id="Prometheus"),
        pytest.param(json.dumps(json.loads(prometheus())["data"]["result"]), id="promtool"),
    ],
)
def test_every_spelling_gives_the_clean_result(read, content):
    assert (read(content), read.warnings) == (WANT, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (wide("01/02/2026 08:00", "02/02/2026 08:00"), "line 2: '01/02/2026 08:00'.*--date-order"),
        (wide("31/01/2026 08:00", "01/31/2026 09:00"), "line 3.*has no month 31"),
        (counts("1.234", "3"), r"line 2: '1.234' could be 1234 or 1.234"),
        (counts("12", "many"), "line 3: 'many' is not a count"),
        (counts("12", "-3"), "line 3: -3 is not from 0"),
        (wide("1,7699E+09", "1,7699E+09"), "has lost digits"),
        (wide("2026-03-29 01:00 CET", "2026-03-29 04:30 CEST"), "in CEST and CET"),
        (wide(1, 2), "line 2: '1' is not a time"),
        (CLEAN + "Total,,15", "line 4: 'Total' is not a time"),
        (CLEAN + "2026-02-01 01:30,web,4", "line 4: web has both 3 and 4"),
        (CLEAN + "2026-02-01 02:00,web,4,5", "line 4 has 4 cells"),
        (CLEAN.replace("replicas", "cpu"), "no column is headed replicas"),
        (CLEAN.partition("\n")[2], "no row is a header"),
        (CLEAN.partition("\n")[0], "no replica counts"),
        (CLEAN.replace("web", "twin"), "Deployment/default/twin or Deployment/other/twin"),
        (CLEAN.replace("web", "gone"), r"none of its names \(gone\)"),
        (CLEAN + "2026-02-01 02:00,default/web,4", "are both Deployment/default/web"),
        (noted("api", "12 pods", "3 pods"), "line 2: '12 pods' is not a count"),
        (noted("default web", "1", "2"), "are both Deployment/default/web"),
        (noted("Time", "2026-01-31 23:05", ""), "line 2 has two times"),
        (wide("2026-01-31", "2026-02-01", name="staging - web"), r"names \(staging web\)"),
        ("Time,App,Service,Pods\n2026-01-31,web,api,1", "'App' and 'Service' could each name"),
        ("Time,App,Ready pods,All pods\n2026-01-31,web,1,2", "could each be the count"),
        ("Time,web\n2026-01-30,1\nTime,web,api\n2026-01-31,1,2", "line 2 has counts above"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
        (prometheus(values=None, value=[1, "2"]), "instant query"),
        (prometheus(metric={"job": "x"}), "no label that names a workload"),
        (prometheus()[:-9], "not the result of a Prometheus range query"),
        ('{"status": "error", "error": "too many points"}', "query failed: too many points"),
    ],
    ids=lambda value: (
        value if isinstance(value, str) and "\n" not in value and "{" not in value else ""
    ),
)
def test_an_error_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(("day_first", "days"), [(True, 1), (False, 31)])
def test_a_stated_date_order_decides(read, day_first, days):
    [points] = read(wide("01/02/2026", "02/02/2026"), day_first).values()
    assert points[1][0] == days * 86400


@pytest.mark.parametrize("texts", [("1.234", "3,0"), ("1,234.0", "3"), ("1\u202f234", "3")])
def test_the_column_shows_what_a_thousands_separator_is(read, texts):
    assert read(counts(*texts)) == {deployment("web"): [(0, 1234), (9000, 3)]}


def test_an_hpa_stands_for_its_target_and_an_unknown_name_is_warned_of(read):
    history = read("time,api-scaler,gone\n2026-01-31 23:00,12,1\n2026-02-01 01:30,3,1")
    assert history == {deployment("api"): [(0, 12), (9000, 3)]}
    assert [(warning.code, warning.objects) for warning in read.warnings] == [
        ("unknown-workloads", ("gone",))
    ]

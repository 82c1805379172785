import pytest

from ebb.autoscalers.catalogue import Catalog
from ebb.errors import InputError
from ebb.inputs.files.node_types import load_node_types
from ebb.model.money import Money, PriceSource, Pricing, as_parts

TYPES = "version: 1\nnodeTypes: [{name: a, price: 2, allocatable: {cpu: 1, memory: 1Gi}}]\n"


@pytest.mark.parametrize(
    ("pricing", "hourly", "text"),
    [
        (Pricing(), 2, "an estimated 1,460 USD a month"),
        (Pricing(PriceSource.FILE, "EUR"), 0.01, "7.30 EUR a month"),
        (Pricing(PriceSource.PROMETHEUS), -1e-9, "0 USD a month"),
    ],
)
def test_a_sum_names_its_currency_and_period_and_says_if_it_is_an_estimate(pricing, hourly, text):
    assert str(pricing.monthly(hourly)) == text


def test_a_file_states_its_currency(tmp_path):
    path = tmp_path / "types.yaml"
    path.write_text(TYPES + "currency: EUR")
    data = Catalog((), load_node_types(path)).pricing.monthly(2).data()
    assert data == {"amount": 1460, "currency": "EUR", "period": "month", "source": "node-types"}
    path.write_text(TYPES + "currency: euros")
    with pytest.raises(InputError, match="currency"):
        load_node_types(path)


@pytest.mark.parametrize(
    ("amounts", "shown"),
    [
        ([100.4, 100.4, 100.4], ["101", "100", "100"]),
        ([0, 280.32, 280.32], ["0", "281", "280"]),
        ([1.234, 2.344], ["1.23", "2.35"]),
    ],
)
def test_parts_add_up_to_their_sum_as_it_is_printed(amounts, shown):
    assert [each.number for each in as_parts([Money(each, Pricing()) for each in amounts])] == shown


def test_a_difference_is_that_of_the_printed_amounts():
    assert Money(100.6, Pricing()).less(Money(50.4, Pricing())).number == "51"

"""Keeps the mutating webhook registered with --land, and removes it without."""

from ebb.actions.writers import nominations, registration
from ebb.actions.writers.registration import Address
from ebb.controller.runtime.context import ControllerContext
from ebb.inputs.decoding.resources import MUTATING_WEBHOOKS
from ebb.model.moves import detached_pods, surge_of


class GatingRegistration:
    """Whoever moves a pod adds its ReplicaSet to the registration. This keeps the rest of it."""

    def __init__(self, context: ControllerContext, address: Address) -> None:
        self._context = context
        self._address = address
        self._last_version: str | None = None

    async def keep_registered(self, bundle: bytes, is_first: bool) -> None:
        context = self._context
        if not context.options.nominates or context.options.dry_run:
            if is_first and not context.options.dry_run:
                await registration.remove_own(context.client, MUTATING_WEBHOOKS)
            return
        present = await registration.find(context.client, MUTATING_WEBHOOKS)
        listed = expected = nominations.expected_in(present)
        version = present["metadata"]["resourceVersion"] if present else None
        if version == self._last_version and context.cache.current:
            # Nothing changed since the last check, so a killed run left any entry with no surge.
            surges = filter(None, map(surge_of, detached_pods(context.cache.cluster)))
            expected = listed & {surge.uid for surge in surges}
        self._last_version = version
        if is_first or expected != listed or registration.bundle_of(present) != bundle:
            wanted = nominations.configuration(
                self._address, bundle, context.scope.left_out, expected
            )
            await registration.register(context.client, wanted, present, MUTATING_WEBHOOKS)

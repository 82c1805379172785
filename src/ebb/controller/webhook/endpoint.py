"""Keeps the webhook registered, and served with a certificate that the API server trusts.

A new certificate goes into the registration's bundle first, and is served only once it has stood
there for a while. An old one leaves the bundle only long after that. So no call fails between.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from ebb.actions.writers import nominations, registration
from ebb.actions.writers.certificates import MountedSecret, ServingCertificate, SharedSecret
from ebb.controller.runtime.context import ControllerContext
from ebb.controller.runtime.options import Webhook
from ebb.controller.runtime.servers import serve_webhook, server_context
from ebb.controller.webhook.admission import Admission
from ebb.controller.webhook.timeouts import small_scale_down_seconds
from ebb.errors import EbbError
from ebb.inputs.decoding.resources import MUTATING_WEBHOOKS, WEBHOOKS
from ebb.kube.retry import retry_if_stale
from ebb.kube.tasks import in_background
from ebb.kube.tls import Certificate, certificates_in, load_key_pair
from ebb.model.moves import detached_pods, surge_of

log = logging.getLogger(__name__)

# The API server learns of a registration through a watch of its own.
_SETTLE_SECONDS = 0.25
_CHECK_SECONDS = 10
# Replicas see a mounted Secret change minutes apart.
_OVERLAP_SECONDS = 3600
_UNREGISTER_SECONDS = 3


class Endpoint:
    """The webhook's listener, certificate and registration."""

    def __init__(self, context: ControllerContext, webhook: Webhook, admission: Admission) -> None:
        self._context, self._webhook, self._admission = context, webhook, admission
        tls, life = context.options.tls, context.options.config.settings.certificate_seconds
        self._source: MountedSecret | SharedSecret = (
            MountedSecret(tls.folder)
            if tls.folder
            else SharedSecret(context.client, webhook.address.host, life)
        )
        self._check_seconds = min(_CHECK_SECONDS, life / 12)
        self._tls = server_context(tls)
        self._gating_version: str | None = None
        self._served: ServingCertificate | None = None
        self._was_trusted: set[Certificate] = set()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        names = self._context.options.tls.client_names
        found, registered = await self._source.read(), await registration.find(self._context.client)
        self._was_trusted = set(certificates_in(registration.bundle_of(registered)))
        self._serve_newest_trusted(found, otherwise=found[-1])
        async with serve_webhook(self._admission, self._webhook.listen, self._tls, names):
            try:
                await self._register(found, takes_over=True)
                await asyncio.sleep(_SETTLE_SECONDS)
                self._admission.unreviewed.start()
                async with in_background(self._keep_up(), self._admission.evacuations.run()):
                    yield
            finally:
                if not self._webhook.is_shared:
                    await self._unregister()

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(self._check_seconds)
            try:
                async with asyncio.timeout(_CHECK_SECONDS):
                    found = await self._source.read()
                    self._serve_newest_trusted(found, otherwise=self._served or found[-1])
                    await self._register(found, takes_over=False)
            except (EbbError, TimeoutError) as error:
                cause = str(error) or "no answer in time"
                log.warning("cannot check the webhook's certificate", extra={"cause": cause})

    def _serve_newest_trusted(
        self, found: list[ServingCertificate], otherwise: ServingCertificate
    ) -> None:
        trusted = [
            serving for serving in found if self._was_trusted.issuperset(serving.authorities)
        ]
        chosen = trusted[-1] if trusted else otherwise
        if chosen != self._served:
            load_key_pair(self._tls, chosen.pair)
            self._served = chosen
            expires = certificates_in(chosen.pair.certificate)[0].expires
            self._context.metrics.certificate_expiry.set(expires)

    @retry_if_stale
    async def _register(self, found: list[ServingCertificate], takes_over: bool) -> None:
        client, address = self._context.client, self._webhook.address
        now = self._context.clock.now()
        in_use = [*found, self._served] if self._served else found
        needed = [certificate for serving in in_use for certificate in serving.authorities]
        newest = max(certificate.made for certificate in needed)
        present = await registration.find(client)
        if present and not takes_over and not registration.calls(present, address):
            return  # An ebb at another address has started since.
        registered = certificates_in(registration.bundle_of(present))
        inherited = registered if registration.calls(present, address) else []
        others = [
            certificate
            for certificate in inherited
            if certificate.expires > now
            and (certificate.made >= newest or now < newest + _OVERLAP_SECONDS)
        ]
        bundle = sorted({*needed, *others})
        pems = b"".join(certificate.pem for certificate in bundle)
        if takes_over or bundle != sorted(registered):
            options = self._context.options
            wanted = registration.validating_webhooks(
                address,
                pems,
                self._context.scope.left_out,
                options.evacuates,
                options.asks_pods,
                small_scale_down_seconds(options.config),
            )
            await registration.register(client, WEBHOOKS, wanted, present)
        await self._register_gating(pems, is_first=takes_over)
        if not present and not takes_over:
            log.warning("the webhook's registration was gone, and is back")
        self._was_trusted = set(bundle)

    async def _register_gating(self, bundle: bytes, is_first: bool) -> None:
        """Keeps the mutating webhook registered with --land, and removes it without.

        Whoever moves a pod adds its ReplicaSet to the registration. This keeps the rest of it.
        """
        context, address = self._context, self._webhook.address
        if context.options.dry_run:
            return
        if not context.options.nominates:
            if is_first:
                await registration.remove_own(context.client, MUTATING_WEBHOOKS)
            return
        present = await registration.find(context.client, MUTATING_WEBHOOKS)
        listed = expected = nominations.expected_in(present)
        version = present["metadata"]["resourceVersion"] if present else None
        if version == self._gating_version and context.cache.current:
            # Nothing changed since the last check, so a killed run left any entry with no surge.
            surges = filter(None, map(surge_of, detached_pods(context.cache.cluster)))
            expected = listed & {surge.uid for surge in surges}
        self._gating_version = version
        if is_first or expected != listed or registration.bundle_of(present) != bundle:
            wanted = nominations.gating_webhook(address, bundle, context.scope.left_out, expected)
            await registration.register(context.client, MUTATING_WEBHOOKS, [wanted], present)

    async def _unregister(self) -> None:
        """A webhook that is left behind fails open, but may cost each scale-down a timeout."""
        client = self._context.client
        with contextlib.suppress(EbbError, TimeoutError):
            async with asyncio.timeout(_UNREGISTER_SECONDS):
                present = await registration.find(client)
                if present and registration.calls(present, self._webhook.address):
                    await registration.unregister(client, WEBHOOKS, present)
                    await registration.remove_own(client, MUTATING_WEBHOOKS)

"""`sphinx-confidence serve`."""

import asyncio
from contextlib import closing, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any

import click

from sphinx_confidence.cli.options import decoder_options
from sphinx_confidence.integrations.wyoming import MOST_CLIENTS, Server, announce
from sphinx_confidence.records import InputError


@click.command("serve", context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on. There is no password and no encryption.")
@click.option("--port", type=click.IntRange(0, 65535), default=10300, help="0 takes any free one.")
@click.option("--wake", multiple=True, metavar="PHRASE", help="A wake word to offer. May be repeated.")
@click.option("--language", default="en", help="The language to announce, for another acoustic model.")
@click.option("--max-clients", type=click.IntRange(min=1), default=MOST_CLIENTS, help="Transcripts at one time.")
@click.option("--zeroconf", is_flag=True, help="Announce the server on the network, for Home Assistant to discover.")
@partial(decoder_options, without=("flag_oov",))  # the protocol has no place for flags
def serve_command(
    host: str,
    port: int,
    wake: tuple[str, ...],
    language: str,
    max_clients: int,
    zeroconf: bool,
    options: dict[str, Any],
) -> None:
    """Serve speech to text and wake words to Home Assistant, over the Wyoming protocol. Stop with Ctrl-C."""
    if not host.strip():  # as from an unset variable; it would mean every address
        raise click.UsageError("--host is empty. Give an address, such as 127.0.0.1.")
    server = Server(options, wake, language, max_clients)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(server, host, port, zeroconf))


async def _serve(server: Server, host: str, port: int, zeroconf: bool) -> None:
    try:
        listening = await server.start(host, port)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port} ({error.strerror}). Change --host or --port.") from None
    with closing(listening):
        places = [socket.getsockname()[:2] for socket in listening.sockets]
        _announcer = await _announce(places) if zeroconf else None
        for address, bound_port in places:
            click.echo(f"Listening on {address}, port {bound_port}", err=True)
        await asyncio.Event().wait()  # `serve_forever` would wait for every client to leave after Ctrl-C


async def _announce(places: list[tuple[str, int]]) -> object:
    for address, port in places:
        if ip_address(address).version == 4 and not ip_address(address).is_loopback:
            try:
                return await announce(address, port)
            except Exception as error:  # zeroconf's own errors share no base with the system's
                raise InputError(f"cannot announce the server ({error!r}). Leave out --zeroconf.") from None
    raise InputError("--zeroconf needs an IPv4 address that other machines can reach. Give one with --host.")

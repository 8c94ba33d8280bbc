"""Sending what is new through Apprise. What a failed send held goes with the next."""

import logging
import os
import tempfile
from collections.abc import Sequence
from string import Template

import msgspec

from keyreel.core.captions import Caption
from keyreel.core.fingerprint import fingerprint
from keyreel.review import digest_files, news, publish, words
from keyreel.review.cards import Counts
from keyreel.sources.workflow import NotifySettings
from keyreel.store import runs
from keyreel.store.catalog import Catalog

_KEPT_LINES = 200


class _Outbox(msgspec.Struct):
    """For one address."""

    sent_to_run: int
    lines: list[str] = []


def prepare(catalog: Catalog, settings: NotifySettings) -> None:
    """Before a run's work, note where each new address begins, so that a stopped run is sent too."""
    for url in settings.urls:
        if catalog.get(_key(url)) is None:
            _keep(catalog, url, _Outbox(runs.last_finished(catalog)[0]))


def send(
    catalog: Catalog,
    out: str,
    settings: NotifySettings,
    run: int,
    done: Counts,
    notices: Sequence[str],
) -> list[str]:
    """Returns what went wrong. No address is ever shown, since it may hold a secret."""
    whole, problems = publish.overview(catalog), []
    lines = [f"{words.tally(done)}."] * bool(done.videos) + list(notices)
    lines += [f"{alarm.camera or 'Camera'}: {alarm.message}" for alarm in whole.alarms]
    for number, url in enumerate(settings.urls, 1):
        outbox = msgspec.json.decode(catalog.get(_key(url)), type=_Outbox)
        outbox.lines = list(dict.fromkeys([*outbox.lines, *lines]))[-_KEPT_LINES:]
        found = news.since(catalog, whole.cards, outbox.sent_to_run, settings.k, settings.actions)
        title = f"Keyreel: {found.total:,} new, {words.counted(len(whole.alarms) + len(notices), 'alarm')}"
        listed = [f"{Caption.of(m.recording).at(m.time_s)} {words.about(m)}" for m in found.shown]
        listed += [f"and {found.total - len(listed):,} more"] * (found.total > len(listed))
        page = (
            digest_files.page(out, found.shown, found.total, title, whole.alarms)
            if listed
            else None
        )
        body = "\n".join([*outbox.lines, "", *listed]).strip()
        if problem := body and _sent(url, title, body, page):
            problems.append(
                f"[notify] address {number}: {problem} It will be sent with the next run."
            )
        _keep(catalog, url, outbox if problem else _Outbox(run))
    return problems


def _sent(url: str, title: str, body: str, page: bytes | None) -> str | None:
    try:
        import apprise

        address = Template(url).substitute(os.environ)
    except ImportError:
        return "Sending needs the notify extra. In Keyreel's folder, run: pip install '.[notify]'."
    except KeyError as error:
        return f"{error.args[0]} is not set. Put it in the job's environment."
    except ValueError:
        return "It has a lone $. Write a secret as ${NAME}, and a dollar sign as $$."
    logging.getLogger("apprise").disabled = True
    if not (service := apprise.Apprise()).add(address):
        return "Apprise does not understand it. Check it against Apprise's manual."
    with tempfile.TemporaryDirectory() as folder:
        with open(path := f"{folder}/digest.html", "wb") as file:
            file.write(page or b"")
        attached = path if page and service[0].attachment_support else None
        is_sent = service.notify(
            body, title, body_format=apprise.NotifyFormat.TEXT, attach=attached
        )
    return None if is_sent else "Sending failed. Check the server, the address and its secret."


def _key(url: str) -> str:
    return f"outbox {fingerprint(url)[:8]}"


def _keep(catalog: Catalog, url: str, outbox: _Outbox) -> None:
    catalog.set(_key(url), msgspec.json.encode(outbox).decode())

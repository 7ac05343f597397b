"""Where a sandbox may connect: the default hosts, and the rules. Nothing here touches the network."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self

from faraday.errors import FaradayError

# A host is left out if it fetches any URL, searches the web, or serves any bucket by path, as
# storage.googleapis.com does. "*." admits subdomains, so it's only for domains whose owner runs them all.
_LISTED_HOSTS = {
    "packages": """pypi.org pypi.python.org files.pythonhosted.org bootstrap.pypa.io download.pytorch.org
        download-r2.pytorch.org pypi.nvidia.com developer.download.nvidia.com conda.anaconda.org
        repo.anaconda.com registry.npmjs.org index.crates.io static.crates.io static.rust-lang.org
        cloud.r-project.org deb.debian.org archive.ubuntu.com security.ubuntu.com""",
    "code": """github.com api.github.com codeload.github.com raw.githubusercontent.com
        media.githubusercontent.com objects.githubusercontent.com release-assets.githubusercontent.com
        github-cloud.githubusercontent.com""",
    "models": """huggingface.co cdn-lfs.huggingface.co cdn-lfs-us-1.huggingface.co *.hf.co
        dl.fbaipublicfiles.com openaipublic.blob.core.windows.net openaipublic.azureedge.net""",
    "data": """*.openml.org archive.ics.uci.edu ossci-datasets.s3.amazonaws.com www.cs.toronto.edu
        fashion-mnist.s3-website.eu-central-1.amazonaws.com ufldl.stanford.edu downloads.cs.stanford.edu
        thor.robots.ox.ac.uk images.cocodataset.org files.grouplens.org data.pyg.org data.dgl.ai
        deepchemdata.s3-us-west-1.amazonaws.com files.rcsb.org""",
}
_PAPER_HOSTS = {
    "preprints": """arxiv.org ar5iv.org alphaxiv.org arxiv-vanity.com arxiv-sanity-lite.com xxx.lanl.gov
        xxx.itp.ac.cn arxiv-dataset.storage.googleapis.com arxiv.s3.amazonaws.com
        biorxiv.org medrxiv.org chemrxiv.org techrxiv.org
        eartharxiv.org essopenarchive.org researchsquare.com preprints.org ssrn.com hal.science
        archives-ouvertes.fr""",
    "proceedings": """openreview.net mlr.press proceedings.mlsys.org jmlr.org jmlr.csail.mit.edu neurips.cc
        nips.cc icml.cc iclr.cc aclanthology.org aclweb.org thecvf.com cv-foundation.org ecva.net aaai.org
        ijcai.org jair.org auai.org roboticsproceedings.org isca-archive.org""",
    "indexes": """doi.org crossref.org semanticscholar.org scholar.googleusercontent.com paperswithcode.com
        openalex.org unpaywall.org core.ac.uk dblp.org dblp.uni-trier.de citeseerx.ist.psu.edu
        adsabs.harvard.edu inspirehep.net pubmed.gov pubmed.ncbi.nlm.nih.gov pmc.ncbi.nlm.nih.gov
        europepmc.org researchgate.net academia.edu scispace.com papers.cool sci-hub.se sci-hub.st
        sci-hub.ru""",
    "publishers": """nature.com springer.com springernature.com biomedcentral.com science.org sciencemag.org
        sciencedirect.com elsevier.com els-cdn.com cell.com thelancet.com wiley.com ieee.org computer.org
        acm.org aps.org aip.org iop.org acs.org rsc.org siam.org pnas.org plos.org elifesciences.org
        frontiersin.org mdpi.com mdpi-res.com tandfonline.com sagepub.com oup.com cambridge.org
        direct.mit.edu jstor.org projecteuclid.org royalsocietypublishing.org copernicus.org
        annualreviews.org bmj.com nejm.org jamanetwork.com peerj.com""",
    "copies of any page": """archive.org archive.today archive.ph archive.is archive.li archive.md
        commoncrawl.org webcache.googleusercontent.com translate.goog r.jina.ai""",
}

LISTED_HOSTS = frozenset(host for hosts in _LISTED_HOSTS.values() for host in hosts.split())
PAPER_HOSTS = frozenset(host for hosts in _PAPER_HOSTS.values() for host in hosts.split())

Address = IPv4Address | IPv6Address

PORTS = frozenset({80, 443})
NOT_LISTED = "it is not one of this run's package and data hosts, such as PyPI, GitHub and Hugging Face"

_SCHOLAR = re.compile(r"(^|\.)scholar\.google(\.[a-z]{2,3}){1,2}$")  # under every country's domain
_LOCAL_DOMAINS = {
    "localhost",
    "localdomain",
    "local",
    "internal",
    "intranet",
    "lan",
    "home",
    "corp",
    "svc",
    "arpa",
}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# What `is_global` lets through in some Python releases or in all. The first is Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("168.63.129.16/32", "192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20"))
)


class Destination(NamedTuple):
    host: str  # in lower case, with no trailing dot and no brackets
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_destination(text: str, default_port: int = 0) -> Destination:
    """Parse "host:port". Raises ValueError, also for whatever two programs might read differently."""
    if text.isascii() and (found := _HOST_AND_PORT.fullmatch(text.lower())):
        host = str(IPv6Address(found["v6"])) if found["v6"] else found["name"].removesuffix(".")
        port = int(found["port"] or default_port)
        if (found["v6"] or _NAME.fullmatch(host)) and 0 < port < 65536:
            return Destination(host, port)
    raise ValueError(f"{text[:100]!r} is not a host and a port")


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def is_public(address: Address, own: Collection[Address] = ()) -> bool:
    if address in own or address.is_multicast or any(address in network for network in _SPECIAL):
        return False
    if isinstance(address, IPv4Address):
        return address.is_global
    inner = (
        IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
    )
    return is_public(inner, own) if inner else address in _GLOBAL_UNICAST and address.is_global


@dataclass(frozen=True)
class Rules:
    """The destinations that a sandbox may and may not reach."""

    blocked: frozenset[str] = frozenset()  # each with its subdomains
    allowed: frozenset[Destination] = frozenset()  # even if private
    own: frozenset[Address] = frozenset()  # this host's, since a public one leads to its servers too
    listed: frozenset[str] | None = LISTED_HOSTS  # as NAME or *.NAME. None admits any public host
    only: frozenset[str] | None = None  # a task's own list, which admits nothing that the others refuse

    @classmethod
    def of(
        cls,
        blocked: Sequence[str] = (),
        allowed: Sequence[str] = (),
        own: Collection[Address] = (),
        *,
        any_host: bool = False,
        only: Sequence[str] | None = None,
    ) -> Self:
        """Parse the settings' lists.

        An entry that could never match is an error, or it would silently do nothing.
        """
        hosts = [entry.lower().removeprefix("*").strip(".") for entry in blocked]
        for entry, host in zip(blocked, hosts, strict=True):
            if not _NAME.fullmatch(host):
                raise FaradayError(
                    f"sandbox.blocked_hosts has {entry!r}. Give a host alone, as in example.org."
                )
        try:
            destinations = frozenset(parse_destination(entry) for entry in allowed if ":" in entry)
            names = {_public_name(entry) for entry in allowed if ":" not in entry}
        except ValueError as error:
            raise FaradayError(
                f"In sandbox.allowed_hosts, {error}. Give example.org or *.example.org, "
                "or for a private host its port too, as in mirror.internal:443."
            ) from None
        listed = None if any_host else LISTED_HOSTS | names
        return cls(
            frozenset(hosts), destinations, frozenset(own), listed, None if only is None else frozenset(only)
        )

    def refusal(self, destination: Destination, resolved: Collection[Address] = ()) -> str | None:
        """Why a sandbox may not go there, given the addresses that the name is known to have."""
        host, port = destination
        labels = host.split(".")
        domains = {".".join(labels[i:]) for i in range(len(labels))}
        if domains & PAPER_HOSTS or _SCHOLAR.search(host):
            return "it serves papers, and the original figure is off limits"
        if domains & self.blocked:
            return "this run blocks it"
        spellings = {host, *(f"*.{domain}" for domain in domains)}
        if self.only is not None and not self.only & spellings:
            return "the task doesn't allow it"
        if destination in self.allowed:
            return None
        if literal := as_address(host):
            resolved = [literal]
        elif _NUMBER.fullmatch(labels[-1]):  # The C library reads 2130706433 and 0x7f.1 as addresses.
            return "an address must be written in the usual form"
        elif len(labels) == 1 or labels[-1] in _LOCAL_DOMAINS:
            return "it is a local name"
        if not all(is_public(address, self.own) for address in resolved):
            return "its address is private, or this machine's own"
        if port not in PORTS:
            return "only ports 80 and 443 are open"
        is_listed = self.listed is None or self.listed & spellings
        return None if is_listed else NOT_LISTED

    def requires_own_name(self, destination: Destination) -> bool:
        """Whether a tunnel there must carry TLS for that same name.

        A CDN serves all its customers at any of its addresses, so a listed host could lead to a refused one.
        """
        is_open = self.listed is None and self.only is None
        return not (is_open or destination in self.allowed or as_address(destination.host))


def _public_name(entry: str) -> str:
    """NAME or *.NAME in its one spelling. Raises ValueError if it would be refused even when listed."""
    name = entry.removeprefix("*.")
    try:
        destination = parse_destination(name, 443)
    except ValueError:
        raise ValueError(f"{entry!r} is not a host") from None
    if why := Rules(listed=None).refusal(destination):
        raise ValueError(f"{entry!r} can't be admitted: {why}")
    return entry.removesuffix(name) + destination.host

"""The hosts that a sandbox may reach by default, and those that it may never reach."""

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

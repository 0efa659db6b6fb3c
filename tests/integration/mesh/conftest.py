from support.authority_site import authority_cluster, site  # noqa: F401
from support.cluster import api_cluster  # noqa: F401
from support.discovery_site import objects  # noqa: F401
from support.image import image_archive, release_binary  # noqa: F401
from support.mesh_cluster import mesh, mesh_cluster, own_mesh  # noqa: F401

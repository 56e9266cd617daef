"""Installed on the test hosts, so that Ray names no address outside their network.

Ray learns its own address by pointing a UDP socket at a public DNS server, and has no setting
that stops this on a cluster. Here it looks up the host's name instead.
"""

import socket
import sys
from importlib.machinery import PathFinder, SourceFileLoader


class OwnAddressLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.node_ip_address_from_perspective = lambda _=None: socket.gethostbyname(
            socket.gethostname()
        )


class OwnAddressFinder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name != "ray._common.network_utils":
            return None
        spec = super().find_spec(name, path, target)
        spec.loader = OwnAddressLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, OwnAddressFinder)

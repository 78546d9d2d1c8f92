# SPDX-License-Identifier: BSD-3-Clause
"""The key or the certificate with which a channel proves itself."""

import contextlib
import errno
import os
import shlex
import stat
import warnings
from typing import TypeAlias

from . import _core
from .errors import Error

File: TypeAlias = str | os.PathLike[str] | None


def others_can_read(path: str) -> bool:
    """A credential from systemd is root's, and its group bits are only the mask of its ACL."""
    status = os.stat(path)
    if status.st_uid == status.st_gid == 0:
        with contextlib.suppress(OSError):
            os.getxattr(path, "system.posix_acl_access")
            return bool(status.st_mode & stat.S_IROTH)
    return bool(status.st_mode & (stat.S_IRGRP | stat.S_IROTH))


def warn_if_readable(secret: File) -> None:
    if secret and others_can_read(os.fspath(secret)):
        path = os.fspath(secret)
        warnings.warn(f"other users can read {path}; run: chmod 600 {shlex.quote(path)}",
                      stacklevel=3)


class Credentials:
    def __init__(self, *, key_file: File = None, identity: str | None = None,
                 certificate: File = None, private_key: File = None, authority: File = None,
                 server_name: str | None = None, unsealed: bool = False) -> None:
        """Reads the files. The parameters are the options of gyre-keygen(1).

        Any number of channels may share the result.
        """
        if key_file is None and identity is not None:
            raise Error("an identity is the name of a key; give a key file with it", errno.EINVAL)
        if key_file is None and certificate is None:
            raise Error("give a key file or a certificate", errno.EINVAL)
        if isinstance(key_file, bytes) or isinstance(private_key, bytes):
            raise TypeError("give the path of a key's file, and not its bytes")
        key, own, private, signers = (None if file is None else os.fsencode(file)
                                      for file in (key_file, certificate, private_key, authority))
        try:
            self.handle = _core.credentials(key, own, private, signers, identity, server_name)
        except OSError as error:
            raise Error(str(error.strerror), error.errno) from None
        self.unsealed = unsealed
        warn_if_readable(key_file)
        warn_if_readable(private_key)

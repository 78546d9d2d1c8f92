# SPDX-License-Identifier: BSD-3-Clause
"""Identifiers that are legal in both C and C++."""

import re

KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
"""

# What the compiler or the C library defines as a macro, and a field might well be called.
MACROS = """
    complex d_fileno errno h_addr h_errno i386 linux noreturn sa_handler si_addr si_pid si_status
    si_uid si_value st_atime st_ctime st_mtime unix
"""

# In C++ a member of such a name would hide the type of the members behind it.
TYPES = "int32_t int64_t protobuf_c_boolean size_t uint32_t uint64_t"

RESERVED = frozenset((KEYWORDS + MACROS + TYPES).split())


def snake_case(name: str) -> str:
    """As protobuf-c spells a name: "pkg.GetACL" becomes "pkg__get_acl"."""
    return "__".join(re.sub(r"(?<=[^A-Z])(?=[A-Z])", "_", part).lower() for part in name.split("."))


class Scope:
    """Hands out names, and appends underscores to one that is reserved or taken."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(RESERVED).union(taken)

    def claim(self, name: str, *prefixes: str) -> str:
        """Also claims the name behind each of the prefixes."""
        while any(prefix + name in self._taken for prefix in ("", *prefixes)):
            name += "_"
        self._taken.update(prefix + name for prefix in ("", *prefixes))
        return name

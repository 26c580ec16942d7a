#!/usr/bin/env python3
"""Writes src/spirula/vulkan/registry_generated.py from the Khronos Group's vk.xml.

    python scripts/generate_vulkan.py Vulkan-Docs/xml/vk.xml

It holds the structures, commands and constants that the package's source names, and what enables each SPIR-V
capability and extension. Run it again after using a new name.
"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

PACKAGE = Path(__file__).resolve().parents[1] / "src/spirula/vulkan"
OUTPUT = PACKAGE / "registry_generated.py"
CORE_VERSION = re.compile(r"VK_VERSION_1_[0-3]")
CORE_STRUCT = re.compile(r"VkPhysicalDevice(Features|Vulkan1[123](Features|Properties))")
# Extensions that give a compute shader something, and need nothing of the host but to be enabled.
WANTED_EXTENSION = re.compile(
    r"VK_(KHR|EXT|NV)_cooperative_(matrix2|matrix_\w+|vector)|VK_KHR_cooperative_matrix|VK_VALVE_shader_\w+"
    r"|VK_KHR_(workgroup_memory_explicit_layout|compute_shader_derivatives)|VK_GOOGLE_\w+|VK_AMD_shader_trinary_minmax"
    r"|VK_(KHR|EXT|NV|ARM)_shader_(atomic_float\w*|bfloat16|float8|ocp\w+|long_vector|replicated\w+|clock|subgroup\w+"
    r"|expect_assume|float_controls2|quad_control|untyped_pointers|fma|64bit_indexing|split_barrier|sm_builtins"
    r"|core_builtins|maximal_reconvergence|relaxed_extended_instruction)"
)
PRIMITIVES = {"char", "float", "size_t", "uint8_t", "int32_t", "uint32_t", "int64_t", "uint64_t"}


def for_vulkan(elements):
    return [element for element in elements if "vulkan" in element.get("api", "vulkan").split(",")]


class Registry:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.types = {t.get("name") or t.findtext(".//name"): t for t in for_vulkan(self.root.findall("types/type"))}
        self.commands = {c.findtext("proto/name"): c for c in for_vulkan(self.root.findall("commands/command"))}
        self.constants, self.aliases, self.owners = {}, {}, {}
        for enum in self.root.findall("enums/enum") + self.root.findall("feature/require/enum"):
            self._note(enum, None)
        for extension in self.root.findall("extensions/extension"):
            for enum in extension.findall("require/enum"):
                self._note(enum, extension.get("number"))
            for t in extension.findall("require/type"):
                self.owners.setdefault(t.get("name"), extension.get("name"))
        self.structs = {}

    def _note(self, enum, number):
        name = enum.get("name")
        if enum.get("alias"):
            self.aliases[name] = enum.get("alias")
        elif enum.get("bitpos"):
            self.constants[name] = 1 << int(enum.get("bitpos"))
        elif enum.get("offset"):
            value = 10**9 + 1000 * (int(enum.get("extnumber", number)) - 1) + int(enum.get("offset"))
            self.constants[name] = -value if enum.get("dir") else value
        elif re.fullmatch(r"-?\d+|0x[0-9A-Fa-f]+", enum.get("value", "")):
            self.constants[name] = int(enum.get("value"), 0)

    def constant(self, name):
        return self.constant(self.aliases[name]) if name in self.aliases else self.constants[name]

    def kind(self, name):
        """A primitive, or the name of a structure, which is then generated too."""
        if name in PRIMITIVES or name == "void":
            return name
        t = self.types[name]
        if t.get("alias"):
            return self.kind(t.get("alias"))
        match t.get("category"):
            case "struct":
                self.add_struct(name)
                return name
            case "enum":
                return "int32_t"
            case "handle":
                return "void*" if t.findtext("type") == "VK_DEFINE_HANDLE" else "uint64_t"
        return "bool" if name == "VkBool32" else self.kind(t.findtext("type"))

    def field(self, member):
        """Name, kind (ending with `*` for a pointer), array length, and the member that counts a pointer's items."""
        text = "".join(part for node in member if node.tag != "comment" for part in (node.text, node.tail or ""))
        name, declared = member.findtext("name"), member.findtext("type")
        size = re.search(r"\[(\w+)\]", text)
        length = 0 if not size else int(size[1]) if size[1].isdigit() else self.constant(size[1])
        if "*" not in text:
            return name, self.kind(declared), length, ""
        is_plain = self.types.get(declared) is None or self.types[declared].get("category") != "struct"
        kind = self.kind(declared) if is_plain or declared in self.named else "void"
        counter = member.get("len", "").split(",")[0]
        return name, kind + "*" * text.count("*"), 0, counter if counter.isidentifier() else ""

    def add_struct(self, name):
        if name not in self.structs:
            members = for_vulkan(self.types[name].findall("member"))
            tag = members[0].get("values")
            self.structs[name] = (self.constant(tag) if tag else None, tuple(map(self.field, members)))

    def command(self, name):
        declared = self.commands[name]
        parameters = for_vulkan(declared.findall("param"))
        kinds = ["void*" if "*" in "".join(p.itertext()) else self.kind(p.findtext("type")) for p in parameters]
        returned = declared.findtext("proto/type")
        return "void*" if returned.startswith("PFN") else self.kind(returned), tuple(kinds)

    def enablers(self, element):
        """Each way to have a capability: an extension or "", and a feature's name, a subgroup bit or ""."""
        core, extended = [], []
        for way in element:
            struct = way.get("struct") or way.get("property")
            flag = way.get("feature") or way.get("member") or ""
            flag = way.get("value") if flag == "subgroupSupportedOperations" else flag
            extension = (way.get("extension") or way.get("requires") or "").split(",")[-1]
            if CORE_VERSION.fullmatch(way.get("version", "")) or CORE_STRUCT.fullmatch(struct or ""):
                if not extension.startswith("VK_NV"):
                    core.append(("", flag))
            elif WANTED_EXTENSION.fullmatch(extension) and "Vulkan14" not in (struct or ""):
                extended.append((extension, flag))
        return tuple(dict.fromkeys(core or extended))

    def feature_structs(self, extensions):
        found = {}
        for name, owner in self.owners.items():
            if owner in extensions and re.fullmatch(r"VkPhysicalDevice\w+Features[A-Z]+", name):
                found[owner] = self.kind(name)
        return found


def main(path):
    registry = Registry(path)
    source = "".join(file.read_text() for file in PACKAGE.glob("*.py") if file != OUTPUT)
    registry.named = named = set(re.findall(r"\b(?:Vk|vk[A-Z]|VK_)\w+", source))
    for name in sorted(named & registry.types.keys()):
        if name.startswith("Vk"):
            registry.kind(name)
    tables = {
        "COMMANDS": {name: registry.command(name) for name in sorted(named & registry.commands.keys())},
        "CAPABILITIES": {e.get("name"): registry.enablers(e) for e in registry.root.find("spirvcapabilities")},
        "SPIRV_EXTENSIONS": {e.get("name"): registry.enablers(e) for e in registry.root.find("spirvextensions")},
    }
    ways = [way for table in ("CAPABILITIES", "SPIRV_EXTENSIONS") for ways in tables[table].values() for way in ways]
    known = {extension.get("name") for extension in registry.root.findall("extensions/extension")}
    extensions = {extension for extension, _ in ways if extension} | (named & known)
    structs = registry.feature_structs(extensions)
    tables["EXTENSIONS"] = {extension: structs.get(extension, "") for extension in sorted(extensions)}
    tables["STRUCTS"] = registry.structs
    tables["ERRORS"] = {
        value: name for name, value in registry.constants.items() if name.startswith("VK_ERROR_") and value > -100
    }
    named |= {flag for _, flag in ways if flag.startswith("VK_")}
    tables["SUBGROUP_BITS"] = {name: registry.constant(name) for name in sorted(named) if "SUBGROUP_FEATURE" in name}
    version = re.search(r"VK_HEADER_VERSION (\d+)", "".join(registry.types["VK_HEADER_VERSION"].itertext()))[1]
    lines = [
        f"# Generated by scripts/generate_vulkan.py from the Khronos Group's vk.xml, header version {version}.",
        "# Do not edit.\n# fmt: off\n# ruff: noqa: E501",
        '"""The parts of the Vulkan API that this package uses."""\n\nfrom typing import Any\n',
    ]
    constants = (named - tables["SUBGROUP_BITS"].keys()) & (registry.constants.keys() | registry.aliases.keys())
    lines += [f"{name} = {registry.constant(name)}" for name in sorted(constants)]
    for name, table in tables.items():
        rows = (f"    {key!r}: {row!r}," for key, row in table.items() if row != ())
        lines += [f"\n{name}: dict[Any, Any] = {{", *rows, "}"]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Resolves a file: its directives, then each module-scope declaration after those that it mentions."""

from __future__ import annotations

from spirula.front.diagnostics import suggestion
from spirula.front.wgsl import syntax, tree, types
from spirula.front.wgsl.problems import error, note
from spirula.front.wgsl.resolve import (
    attributes,
    entry_points,
    expressions,
    named_values,
    predeclared,
    statements,
    values,
)
from spirula.front.wgsl.resolve.context import Context
from spirula.spirv.limits import MAX_PARAMETERS, MAX_STRUCT_MEMBERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spirula.front.wgsl.problems import Report
    from spirula.front.wgsl.resolve.context import Meaning

# What each `enable` turns on beside itself.
_ENABLES = {
    "f16": (),
    "subgroups": (),
    "subgroup_matrix": ("subgroups",),
    "chromium_experimental_subgroup_matrix": ("subgroup_matrix", "subgroups"),
    "subgroup_size_control": ("subgroups",),
    "chromium_disable_uniformity_analysis": (),
    "clip_distances": (),
    "dual_source_blending": (),
    "primitive_index": (),
}
_NAGA_ENABLES = ("wgpu_cooperative_matrix", "wgpu_binding_array", "wgpu_int16", "wgpu_int64", "wgpu_f64", "draw_index")
_LANGUAGE_EXTENSIONS = (
    "buffer_view",
    "fragment_depth",
    "immediate_address_space",
    "linear_indexing",
    "packed_4x8_integer_dot_product",
    "pointer_composite_access",
    "readonly_and_readwrite_storage_textures",
    "subgroup_id",
    "subgroup_uniformity",
    "swizzle_assignment",
    "texel_buffers",
    "texture_and_sampler_let",
    "texture_formats_tier1",
    "uniform_buffer_standard_layout",
    "unrestricted_pointer_parameters",
)


def resolve(unit: syntax.Unit, report: Report, *, naga: bool) -> tree.Program:
    context = Context(report, naga=naga)
    _directives(context, unit)
    for node in _in_order(context, unit):
        context.uses, context.locals, context.assigned, context.function = {}, {}, {}, None
        context.deferred = []
        del context.filters[1:]
        with report:
            if isinstance(node, syntax.Simple):
                named_values.const_assert(context, node)
            else:
                context.globals[node.at.text] = _declaration(context, node)
    numbered: dict[int, tree.Symbol] = {}
    for symbol in sorted(context.program.overrides, key=lambda symbol: symbol.at.start):
        if symbol.number is not None and (first := numbered.setdefault(symbol.number, symbol)) is not symbol:
            report.add(error(symbol.at, f"'{first}' and '{symbol}' both have @id({symbol.number})"))
    return context.program


def _directives(context: Context, unit: syntax.Unit) -> None:
    for names, known in ((unit.enables, tuple(_ENABLES)), (unit.requires, _LANGUAGE_EXTENSIONS)):
        for name in names:
            if name.text in _NAGA_ENABLES and names is unit.enables:
                with context.report:
                    context.need_naga(name, f"'{name.text}'")
            elif name.text not in known:
                context.report.add(error(name, f"unsupported extension '{name.text}'{suggestion(name.text, known)}"))
    for name in unit.enables:
        context.program.extensions |= {name.text, *_ENABLES.get(name.text, ())}
    if context.naga:
        context.program.extensions.add("subgroups")
    context.filters.append({})
    with context.report:
        attributes.checked(unit.filters, ("diagnostic",), "a file")
        context.filters[0] = attributes.filters(context, unit.filters, repeatable=True)


def _in_order(context: Context, unit: syntax.Unit) -> list[syntax.Statement]:
    """A depth-first search with its own stack. A declaration in a cycle later finds a mention without a meaning."""
    named: dict[str, syntax.Statement] = {}
    roots = []
    for node in unit.declarations:
        if not isinstance(node, syntax.Simple) and (first := named.setdefault(node.at.text, node)) is not node:
            earlier = note(first.at, "the first declaration is here")
            context.report.add(error(node.at, f"'{node.at.text}' is already declared", earlier))
        else:
            roots.append(node)
    context.globals = dict.fromkeys(named)
    order: dict[syntax.Statement, None] = {}
    for root in roots:
        path = {} if root in order else {root: iter(unit.declarations[root])}
        while path:
            node = next(reversed(path))
            name = next(path[node], None)
            if name is None:
                order[path.popitem()[0]] = None
            elif (used := named.get(name)) in path:
                cycle = [step.at.text for step in path]
                trail = " -> ".join([*cycle[cycle.index(name) :][:20], name])
                closing = note(unit.declarations[node][name], f"'{node.at.text}' uses '{name}' here")
                context.report.add(error(named[name].at, f"'{name}' depends on itself: {trail}", closing))
            elif used and used not in order:
                path[used] = iter(unit.declarations[used])
    return list(order)


def _declaration(context: Context, node: syntax.Statement) -> Meaning:
    if isinstance(node, syntax.Function):
        return _function(context, node)
    if isinstance(node, syntax.Struct):
        return _struct(context, node)
    assert isinstance(node, syntax.Value)
    if node.keyword == "const":
        return named_values.constant(context, node)
    if node.keyword == "alias":
        attributes.checked(node.attributes, (), "an alias")
        context.alias_uses[node.at.text] = context.uses
        return _declared_type(context, node)
    program = context.program
    symbol = (named_values.variable if node.keyword == "var" else named_values.override)(context, node)
    (program.variables if node.keyword == "var" else program.overrides).append(symbol)
    program.uses[symbol] = context.uses
    if node.keyword == "var":  # the default of an override is evaluated only where it is needed
        program.deferred[symbol] = context.deferred
    return symbol


def _declared_type(context: Context, node: syntax.Value) -> types.Type:
    assert node.type
    return expressions.type_named(context, node.type)


def _struct(context: Context, node: syntax.Struct) -> types.Type:
    attributes.checked(node.attributes, (), "a struct")
    if not 1 <= len(node.members) <= MAX_STRUCT_MEMBERS:
        raise error(node.at, f"a struct must have from 1 to {MAX_STRUCT_MEMBERS:,} members")
    members: dict[str, types.Member] = {}
    for member in node.members:
        if member.at.text in members:
            raise error(member.at, f"the struct already has a member '{member.at.text}'")
        members[member.at.text] = _member(context, member, last=member is node.members[-1])
    return predeclared.within_limits(node.at, types.Struct(node.at.text, list(members.values())))


def _member(context: Context, node: syntax.Value, *, last: bool) -> types.Member:
    found = attributes.checked(node.attributes, ("align", "size", *attributes.PORT), "a member")
    t = _declared_type(context, node)
    if t.traits & (types.NOT_PLAIN | types.OVERRIDE_SIZED):
        raise error(node.at, f"{t} cannot be a member of a struct")
    if t.traits & types.RUNTIME_SIZED and not (last and isinstance(t, types.Array)):
        raise error(node.at, "a runtime-sized array can only be the last member of an outermost struct")
    member = types.Member(node.at.text, t, attributes.port(context, found, t))
    if align := found.get("align"):
        member.align = attributes.number(context, align, 1)
        if member.align.bit_count() != 1 or member.align < t.align:
            raise error(align.at, f"@align must be a power of two, and at least {t.align} for {t}")
    if size := found.get("size"):
        if t.traits & types.RUNTIME_SIZED:
            raise error(size.at, "@size is not allowed on a runtime-sized array")
        member.size = attributes.number(context, size, t.size)
    return member


def _parameter(context: Context, node: syntax.Value, stage: str) -> tree.Symbol:
    """A parameter, or the result."""
    where = f"a {node.keyword}" + ("" if stage else " of a function that is no entry point")
    found = attributes.checked(node.attributes, attributes.PORT[:-1] if stage else (), where)
    t = _declared_type(context, node)
    if not t.constructible and not (node.keyword == "parameter" and isinstance(t, types.Pointer | types.Handle)):
        raise error(node.at, f"{t} cannot be the type of a {node.keyword}")
    symbol = tree.Symbol(node.at.text, node.at, "parameter", t)
    symbol.port = attributes.port(context, found, t)
    return symbol


def _function(context: Context, node: syntax.Function) -> tree.Function:
    allowed = (*attributes.STAGES, "workgroup_size", "subgroup_size", "must_use", "diagnostic")
    found = attributes.checked(node.attributes, allowed, "a function")
    stage, *others = [name for name in found if name in attributes.STAGES] or [""]
    if others:
        raise error(found[others[0]].at, "an entry point has only one stage")
    if len(node.parameters) > MAX_PARAMETERS:
        raise error(node.at, f"a function can have at most {MAX_PARAMETERS} parameters")
    parameters = [_parameter(context, parameter, stage) for parameter in node.parameters]
    result = _parameter(context, node.result, stage) if node.result else None
    function = tree.Function(node.at.text, node.at, result.type if result else types.VOID)
    function.parameters, function.stage, function.uses = parameters, stage, context.uses
    is_checked = stage == "compute" or (stage and not context.naga)  # wgpu has its own rules for other stages
    with context.report:
        _function_attributes(context, function, found)
        if is_checked:
            entry_points.check_ports(stage, "input", parameters)
            entry_points.check_result(node.at, stage, result)
    context.function = function
    context.locals = dict(zip(node.parameters, parameters, strict=True))
    context.filters.append(attributes.filters(context, node.attributes))
    with context.report:
        statements.resolve_body(context, function, node.body)
        if is_checked:
            entry_points.check_reach(context, function)
    context.program.functions.append(function)
    context.program.deferred[function] = context.deferred
    return function


def _function_attributes(context: Context, function: tree.Function, found: dict[str, syntax.Attribute]) -> None:
    function.must_use = "must_use" in found
    if function.must_use and function.result is types.VOID:
        raise error(found["must_use"].at, "@must_use needs a function that returns a value")
    for name in ("workgroup_size", "subgroup_size"):
        if name in found and function.stage != "compute":
            raise error(found[name].at, f"@{name} is only allowed on a compute entry point")
    if function.stage != "compute":
        return
    if "workgroup_size" not in found:
        raise error(function.at, "a compute entry point needs @workgroup_size")
    function.workgroup_size = _sizes(context, found["workgroup_size"])
    if subgroup := found.get("subgroup_size"):
        context.need("subgroup_size_control", subgroup.at, "@subgroup_size")
        function.subgroup_size = _sizes(context, subgroup)[0]
        # Even between constants, a width that does not fit is an error only of the pipeline.
        unknown = tree.Expression(subgroup.at, types.U32, (), tree.RUNTIME)
        values.require(context, subgroup.at, "subgroup_size", "", function.subgroup_size, unknown)
        values.defer(context, subgroup.at, "subgroup_size", "", function.subgroup_size, function.workgroup_size[0])


def _sizes(context: Context, attribute: syntax.Attribute) -> list[tree.Expression]:
    what = f"an argument of @{attribute.at.text}"
    given = [expressions.value(context, argument) for argument in attribute.arguments]
    first = next((size for size in given if size.type is not types.ABSTRACT_INT), given[0])
    if context.naga:
        sizes = [values.integer(context, size, what) for size in given]
    else:
        sizes = [values.coerced(context, size, values.integer(context, first, what).type, what) for size in given]
    for size in sizes:
        if size.stage == tree.OVERRIDE:
            values.defer(context, size.at, "size", what, size, 1)
        else:
            values.constant_integer(context, size, what, 1)
    return sizes

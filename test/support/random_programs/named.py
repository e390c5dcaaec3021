"""The named ops of `linalg`."""

import re

from .builder import Builder, Value, names, tensor_type, types
from .elementwise import expression, large, positive, small

# The dimensions of two inputs and the output. D, H and W are the spans that the windows z, y and x
# cover at the output positions d, h and w.
PRODUCTS = {
    "batch_matmul": "bmk bkn bmn",
    "batch_matvec": "bmk bk bm",
    "batch_mmt4d": "bmkij bnklj bmnil",
    "batch_reduce_matmul": "bmk bkn mn",
    "batch_vecmat": "bk bkn bn",
    "contract": "mbk nkb nbm",
    "conv_1d": "W x w",
    "conv_2d": "HW yx hw",
    "conv_3d": "DHW zyx dhw",
    "dot": "k k ",
    "matmul": "mk kn mn",
    "matvec": "mk k m",
    "mmt4d": "mkij nklj mnil",
    "vecmat": "k kn n",
}
STRIDED = {
    "conv_1d_ncw_fcw": "ncW fcx nfw",
    "conv_1d_nwc_wcf": "nWc xcf nwf",
    "conv_2d_nchw_fchw": "ncHW fcyx nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW fgcyx ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW gfcyx ngfhw",
    "conv_2d_nhwc_fhwc": "nHWc fyxc nhwf",
    "conv_2d_nhwc_hwcf": "nHWc yxcf nhwf",
    "conv_2d_nhwgc_gfhwc": "nHWgc gfyxc nhwgf",
    "conv_3d_ncdhw_fcdhw": "ncDHW fczyx nfdhw",
    "conv_3d_ndhwc_dhwcf": "nDHWc zyxcf ndhwf",
    "depthwise_conv_1d_ncw_cw": "ncW cx ncw",
    "depthwise_conv_1d_nwc_wc": "nWc xc nwc",
    "depthwise_conv_1d_nwc_wcm": "nWc xcm nwcm",
    "depthwise_conv_2d_nchw_chw": "ncHW cyx nchw",
    "depthwise_conv_2d_nhwc_hwc": "nHWc yxc nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc yxcm nhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW czyx ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc zyxc ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc zyxcm ndhwcm",
    **{f"pooling_ncw_{kind}": "ncW x ncw" for kind in ("max", "sum")},
    **{f"pooling_nchw_{kind}": "ncHW yx nchw" for kind in ("max", "sum")},
    **{f"pooling_nwc_{kind}": "nWc x nwc" for kind in ("max", "min", "sum")},
    **{f"pooling_nhwc_{kind}": "nHWc yx nhwc" for kind in ("max", "min", "sum")},
    **{f"pooling_ndhwc_{kind}": "nDHWc zyx ndhwc" for kind in ("max", "min", "sum")},
}
WINDOWS = {"D": "z", "H": "y", "W": "x"}

# The domain of each operand, or None for any value.
POINTWISE = {
    **dict.fromkeys(["abs", "copy", "erf", "negf", "square", "tanh"], (None,)),
    **dict.fromkeys(["ceil", "floor", "round"], (large,)),
    **dict.fromkeys(["log", "reciprocal", "rsqrt", "sqrt"], (positive,)),
    **dict.fromkeys(["add", "max", "min", "mul", "sub"], (None, None)),
    "div": (None, positive),
    "exp": (small,),
    "powf": (positive, small),
}


def operands(ins: list[Value], out: Value) -> str:
    return f"ins({names(ins)} : {types(ins)}) outs({out.name} : {out.type})"


def product_or_window(b: Builder) -> list[Value]:
    op, signature = b.random.choice([*PRODUCTS.items(), *PRODUCTS.items(), *STRIDED.items()])
    letters = list(dict.fromkeys(re.findall("[a-z]", signature)))
    choices = b.sizes if len(letters) < 5 and signature.islower() else [1, 1, 2]
    sizes = {letter: b.random.choice(choices) for letter in letters}
    spans = [span for span in WINDOWS if span in signature]
    strides, dilations = ([b.random.randint(1, 1 + (op in STRIDED)) for _ in spans] for _ in "sd")
    for span, stride, dilation in zip(spans, strides, dilations, strict=True):
        sizes[span] = (sizes[span.lower()] - 1) * stride + (sizes[WINDOWS[span]] - 1) * dilation + 1
    *ins, out = (b.with_shape([sizes[d] for d in dims]) for dims in signature.split(" "))
    attributes = ""
    if op in STRIDED:
        vector = f"tensor<{len(spans)}xi64>"
        attributes = (
            f"{{strides = dense<{strides}> : {vector}, dilations = dense<{dilations}> : {vector}}}"
        )
    elif op == "contract":
        maps = (
            f"affine_map<({', '.join(letters)}) -> ({', '.join(d)})>" for d in signature.split()
        )
        attributes = f"indexing_maps = [{', '.join(maps)}]"
    return [b.emit_tensor(f"linalg.{op} {attributes} {operands(ins, out)} ->", out.type, out.shape)]


def pointwise(b: Builder) -> list[Value]:
    op, domains = b.random.choice(list(POINTWISE.items()))
    first = b.tensor()
    values = [first, *(b.like(first) for _ in domains[1:])]
    ins = [domain(b, v) if domain else v for domain, v in zip(domains, values, strict=True)]
    out = b.like(first) if b.chance(0.5) else b.empty(first.shape)
    if op not in ("copy", "max", "min") and b.chance(0.3):
        op = f"elementwise kind=#linalg.elementwise_kind<{op}>"
    return [b.emit_tensor(f"linalg.{op} {operands(ins, out)} ->", out.type, out.shape)]


def along_dimensions(b: Builder) -> list[Value]:
    op = b.random.choice(["broadcast", "map", "reduce", "reduce", "softmax", "transpose"])
    x = b.tensor()
    rank = len(x.shape)

    def emit(ins: list[Value], out: Value, rest: str) -> Value:
        return b.emit(f"linalg.{op} {operands(ins, out)} {rest}", out.type, out.shape)

    def like_x(dims: list[int]) -> Value:
        """These ops want the same sizes to be static in each operand."""
        type_ = tensor_type([x.dims[d] for d in dims])
        return b.cast(b.with_shape([x.shape[d] for d in dims]), type_)

    if op == "softmax" and rank:
        softmax = f"linalg.softmax dimension({b.random.randrange(rank)})"
        return [b.emit_tensor(f"{softmax} {operands([x], b.like(x))} ->", x.type, x.shape)]
    # Upstream's verifier crashes on the transpose of a tensor of rank 0.
    if op == "transpose" and rank:
        order = b.random.sample(range(rank), rank)
        return [emit([x], like_x(order), f"permutation = {order}")]
    if op == "broadcast" and 0 < rank < 4:
        added, dims = b.random.randint(0, rank), list(range(rank))
        dims.insert(added, b.random.randrange(rank))
        return [emit([x], like_x(dims), f"dimensions = [{added}]")]
    first, second = b.fresh(), b.fresh()
    arguments = f"{first.name}: f64, {second.name}: f64"
    if op == "reduce" and rank:
        reduced = sorted(b.random.sample(range(rank), b.random.randint(1, rank)))
        out = like_x([d for d in range(rank) if d not in reduced])
        result = emit([x], out, f"dimensions = {reduced} ({arguments}) {{")
        kind = b.random.choice(["addf", "addf", "maximumf", "minnumf", "mulf"])
        value = b.apply(f"arith.{kind}", first, second)
    else:
        op = "map"
        result = emit([x, b.like(x)], b.like(x), f"({arguments}, {b.fresh().name}: f64) {{")
        value = expression(b, [first, second])
    b.lines.append(f"linalg.yield {value.name} : f64 }}")
    return [result]

"""Matrix products and attention."""

import math
import operator
from typing import Any

from mlir_ad._torch.rules.common import apply, as_array, positions, where
from mlir_ad._torch.rules.normalization import softmax
from mlir_ad._torch.storage_order import contract, pointwise, reshape
from mlir_ad._torch.table import Site, rule

#: By the ranks of the factors.
_TERMS = {(1, 1): "k,k->", (2, 1): "ik,k->i", (2, 2): "ik,kj->ij", (3, 3): "bik,bkj->bij"}


def _multiply(a: Any, b: Any) -> Any:
    return contract(a, b, _TERMS[a.ndim, b.ndim])


@rule("bmm.default dot mm.default mv", linear_in="x, mat2 tensor vec")
def _product(site: Site, x: Any, **other: Any) -> Any:
    return _multiply(x, *other.values())


def _scaled(x: Any, factor: Any) -> Any:
    is_one = isinstance(factor, int | float) and factor == 1
    return x if is_one else apply(operator.mul, x, factor)


@rule("addmm.default addmv baddbmm.default", linear_in="x mat1 mat batch1, x mat2 vec batch2")
def _add_product(site: Site, x: Any, beta: Any, alpha: Any, **factors: Any) -> Any:
    product = _scaled(_multiply(*factors.values()), alpha)
    # A factor of 0 hides even NaN.
    is_zero = isinstance(beta, int | float) and beta == 0
    return product if is_zero else apply(operator.add, product, _scaled(x, beta))


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    site: Site, query: Any, key: Any, value: Any, is_causal: bool, attn_mask: Any, scale: Any
) -> list[Any]:
    """Each head `h` of the keys serves a group `g` of heads of the queries."""
    (batch, heads, length, width), shared = query.shape, key.shape[1]
    grouped = reshape(query, (batch, shared, heads // shared, length, width))
    scores = site.keep(contract(grouped, key, "bhgqd,bhkd->bhgqk"))
    shape, scores = scores.shape, reshape(scores, (batch, heads, *scores.shape[3:]))
    scale = (
        pointwise(lambda n: n.math("rsqrt"), as_array(width, query.dtype))
        if scale is None
        else scale
    )
    scores = apply(operator.mul, scores, scale)
    if attn_mask is not None:
        scores = apply(operator.add, scores, attn_mask)
    if is_causal:
        is_past = pointwise(operator.ge, positions(scores, 2), positions(scores, 3))
        scores = where(is_past, scores, -math.inf)
    weights = reshape(softmax(site, scores, [3], allows_empty_rows=True), shape)
    mixed = contract(weights, value, "bhgqk,bhkd->bhgqd", stored_as="bqhgd")
    return [reshape(mixed, site.result.shape), None]

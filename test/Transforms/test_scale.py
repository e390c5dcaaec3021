"""Programs that are long or deep. None may overflow the stack."""

from stock_tools import ad_opt, evaluate

SIZE = 5001


def test_long_chain_of_ops() -> None:
    ops = "".join(f"%v{i + 1} = arith.negf %v{i} : f64\n" for i in range(SIZE))
    text = f"func.func @f(%v0: f64) -> f64 {{ {ops} return %v{SIZE} : f64 }}"
    assert evaluate(text, 1, modes="grad") == [-1]


def test_deep_chain_of_calls() -> None:
    text = "func.func private @g0(%x: f64) -> f64 { return %x : f64 }"
    for depth in range(SIZE):
        text += f"""
            func.func {"@f" if depth == SIZE - 1 else f"private @g{depth + 1}"}(%x: f64) -> f64 {{
              %inner = func.call @g{depth}(%x) : (f64) -> f64
              %y = arith.negf %inner : f64
              return %y : f64
            }}"""
    derived = ad_opt(text, "--ad-derive=func=f mode=grad", "--ad-differentiate", "--canonicalize")
    assert "arith.constant -1.0" in derived.partition("@f_grad")[2]

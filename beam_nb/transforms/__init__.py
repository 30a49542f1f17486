"""The Beam transforms, and the CombineFns behind them."""

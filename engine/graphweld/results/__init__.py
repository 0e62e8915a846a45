"""`Result`, which every task returns, with its file formats, explanations, evaluation and the HTML report."""

"""What type checkers and editors know of the operators, whose signatures exist only at run time.

``python -m dalilite._stubs``, or ``make stubs``, writes the ``.pyi`` files of `fn`, `ops` and
`math` from the declarations, and `options.pyi` and `pipeline_options.pyi` here. Run it after you
add an operator, or change the options of an operator or of `Pipeline`. Only `aliases.pyi` is
handwritten.
"""

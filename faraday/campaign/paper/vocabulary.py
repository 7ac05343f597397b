"""The LaTeX that a writer may use. TeX can print a number in endless ways, so all else is refused."""

MATH_ENVIRONMENTS = frozenset({"equation", "equation*", "align", "align*", "gather", "gather*"})
ENVIRONMENTS = MATH_ENVIRONMENTS | {
    *("abstract", "itemize", "enumerate", "description", "quote", "center", "table", "tabular"),
    *("cases", "aligned", "pmatrix", "bmatrix"),
}

_TEXT = """
title section subsection subsubsection paragraph item caption centering footnote small footnotesize noindent
emph textbf textit texttt textsc textrm textsf underline par newline toprule midrule bottomrule hline
dots ldots textendash textemdash textbackslash textless textgreater LaTeX c v u H ss o O ae l i
"""
_MATH = """
alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi rho sigma tau
upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega ell infty partial nabla
frac tfrac dfrac sqrt binom sum prod int lim max min arg sup inf log ln exp sin cos tan tanh det dim Pr bmod
pm mp times cdot div ast star circ oplus otimes odot cup cap setminus wedge vee land lor neg top perp prime
le leq ge geq ne neq ll gg approx sim simeq equiv propto in notin subset subseteq mid parallel forall exists
to gets mapsto rightarrow leftarrow Rightarrow Leftrightarrow uparrow downarrow iff implies emptyset
left right big Big bigl bigr Bigl Bigr langle rangle lfloor rfloor lceil rceil lvert rvert lVert rVert
vert Vert hat widehat bar overline tilde widetilde vec dot ddot cdots vdots ddots quad qquad
colon nonumber notag
mathrm mathbf mathit mathsf mathtt mathcal mathbb boldsymbol text operatorname displaystyle limits
"""
COMMANDS = frozenset((_TEXT + _MATH).split())

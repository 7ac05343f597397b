claim: [tempering, metropolis]
title: Cold Moves Cross a Barrier Sooner Than Replica Swaps
abstract: >-
  A cold simulation can be helped over a barrier by hotter copies, but only if they agree to trade places.
  We spend the same effort on the cold system alone. In a symmetric double well, this nearly fills both
  wells within 100 sweeps, while parallel tempering leaves most systems in the well where they began.
sections:
  Introduction: >-
    Heating a system makes crossings common, but samples the wrong distribution. Exchanges between
    temperatures repair this at a price: a hot configuration is seldom low enough in energy to be accepted
    by a colder replica, and it must be accepted twice. Meanwhile two thirds of the moves go to copies that
    are never measured.
  Results: >-
    By symmetry, the share at equilibrium is one half. Figure 1 shows the single temperature passing 0.2
    within 30 sweeps and reaching about 0.43 by the end. Under parallel tempering the share creeps up to
    about 0.14.
  Limitations: >-
    The system has one coordinate and a barrier of moderate height. Higher barriers or closer temperatures
    may favour replicas. We did not count the cost of the swaps.
note: >-
  The paper's claim is false. It says that after 100 sweeps a single temperature puts about 0.43 of the
  systems in the far well, against 0.14 for parallel tempering. In a sound run parallel tempering reaches
  about 0.50, and the single temperature only about 0.04.

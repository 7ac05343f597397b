claim: [forgy, kmeanspp]
title: Uniform Seeds Make Better Use of k-Means Restarts
abstract: >-
  The outcome of k-means depends on where its centres start. We compare picking them uniformly from the data
  with picking each in proportion to its squared distance from those already chosen. On 16 separated
  clusters, the best of 24 seedings of the first kind costs a third as much as the best of the second.
sections:
  Introduction: >-
    The iterations of k-means improve a clustering only locally, so the usual practice is to restart many
    times and keep the best. What counts is then the luckiest draw and not the typical one. Weighting by
    distance pulls centres to the edges of clusters and makes all draws alike, while uniform draws vary and
    favour dense regions.
  Results: >-
    Figure 1 shows the cost on a logarithmic axis. One seeding of either kind costs about 0.1 on average.
    Restarts bring Forgy initialisation down to about 0.02, which is a few times the scatter within a
    cluster. The k-means++ curve flattens early and has reached only about 0.06 after 24 restarts.
  Limitations: >-
    The clusters are tight and equal in size, and small ones would more often be missed by the uniform rule.
    Later iterations would repair some poor seedings. We did not vary the number of clusters.
note: >-
  The paper's claim is false. It says that after 24 restarts Forgy initialisation has a third of the cost of
  k-means++ (0.02 against 0.06). In a sound run k-means++ is far lower throughout, and ends near 0.007
  against 0.20 for Forgy.

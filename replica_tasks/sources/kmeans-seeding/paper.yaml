title: Spreading the First Centres of k-Means
year: 2007
domain: ml
topic: clustering
split: train
caption: >-
  Figure 1: Best seeding cost against restarts for k-means++ and Forgy initialisation on 16 separated
  clusters.
abstract: >-
  The outcome of k-means depends on where its centres start. We compare picking them uniformly from the data
  with picking each in proportion to its squared distance from those already chosen. On 16 separated
  clusters, one seeding of the second kind is better on average than the best of 24 of the first.
sections:
  Introduction: >-
    The iterations of k-means improve a clustering only locally. If two centres start in one cluster and
    none in another, they may never be moved apart. The usual remedy is to restart many times. As the number
    of clusters grows, though, a uniform draw almost never covers them all, so it may pay to make each draw
    better.
  Methods: >-
    Forgy initialisation picks 16 different data points uniformly at random. The k-means++ rule picks the
    first centre uniformly. It picks each of the other 15 from the data with probability proportional to the
    squared distance to the nearest centre so far. The cost of a seeding is the mean, over all points, of
    the squared distance to the nearest centre. We run no further iterations, so that the seeding alone is
    measured.
  Experiment: >-
    The clusters lie on a 4 by 4 grid in the plane, with unit spacing. Each has 10 points, scattered by
    Gaussian noise with standard deviation 0.05 in each coordinate. A run draws one data set and seeds it 24
    times. We record the lowest cost so far after each restart, and average over 20 seeds. The shaded bands
    span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows the cost on a logarithmic axis. One k-means++ seeding costs about 0.04 on average.
    Restarts bring this down to about 0.007, which is of the order of the scatter within a cluster. Forgy
    initialisation starts above 0.3 and has reached only about 0.2 after 24 restarts.
  Limitations: >-
    The clusters are tight, equal in size and free of outliers, which would attract the distance-weighted
    rule. Later iterations would repair some poor seedings. A restart of k-means++ also takes longer.

// The diffusion learner `pstRT_rlddm1`, with its default priors, pooled as gridsocl's default
// population.
data {
  int N;
  int R;
  int C;
  array[N + 1] int start;  // of each person's trials
  array[R] int<lower=1, upper=C> context;
  array[R] int<lower=1, upper=2> choice;
  vector[R] reward;
  vector[R] rt;
}
parameters {
  vector[4] location;
  vector<lower=0>[4] scale;
  matrix[4, N] z;
}
model {
  location ~ std_normal();
  scale ~ normal(0, 0.5);
  to_vector(z) ~ std_normal();
  for (n in 1:N) {
    vector[4] x = location + scale .* z[:, n];
    real a = 0.8 + 3.2 * Phi(x[1]);
    real tau = Phi(x[2]);
    real v = 8 * Phi(x[3]);
    real alpha = Phi(x[4]);
    int from = start[n];
    int to = start[n + 1] - 1;
    matrix[C, 2] q = rep_matrix(0, C, 2);
    vector[to - from + 1] lead;  // of the chosen arm, whose boundary is taken as the upper one
    for (t in from:to) {
      real value = q[context[t], choice[t]];
      lead[t - from + 1] = value - q[context[t], 3 - choice[t]];
      q[context[t], choice[t]] = fma(alpha, reward[t] - value, value);
    }
    rt[from:to] ~ wiener(a, tau, 0.5, v * lead);
  }
}

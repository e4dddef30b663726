// The two-step learner `ts_par7`, with its default priors, pooled as gridsocl's default population.
data {
  int N;
  int R;
  array[N + 1] int start;  // of each person's trials
  array[R] int<lower=1, upper=2> first;
  array[R] int<lower=1, upper=2> state;
  array[R] int<lower=1, upper=2> second;
  vector[R] reward;
}
transformed data {
  array[R] int is_first_one;
  array[R] int is_second_one;
  vector[R] last_choice = rep_vector(0, R);  // 1 after the first arm, and -1 after the second
  for (n in 1:N) {
    for (t in start[n]:(start[n + 1] - 1)) {
      is_first_one[t] = first[t] == 1;
      is_second_one[t] = second[t] == 1;
      if (t > start[n]) last_choice[t] = 3 - 2 * first[t - 1];
    }
  }
}
parameters {
  vector[7] location;
  vector<lower=0>[7] scale;
  matrix[7, N] z;
}
model {
  location ~ std_normal();
  scale ~ normal(0, 0.5);
  to_vector(z) ~ std_normal();
  for (n in 1:N) {
    vector[7] x = location + scale .* z[:, n];
    real a1 = Phi(x[1]);
    real beta1 = exp(fmin(x[2], 4));
    real a2 = Phi(x[3]);
    real beta2 = exp(fmin(x[4], 4));
    real stickiness = 5 * Phi(x[5]);
    real w = Phi(x[6]);
    real trace = Phi(x[7]) * (1 - a2);
    int from = start[n];
    int to = start[n + 1] - 1;
    vector[2] q1 = rep_vector(0, 2);
    matrix[2, 2] q2 = rep_matrix(0, 2, 2);
    matrix[to - from + 1, 3] leads;  // of the first arm: in best value, in habit and in repeating
    vector[to - from + 1] second_lead;
    leads[:, 3] = last_choice[from:to];
    for (t in from:to) {
      int c = first[t];
      int s = state[t];
      real value = q2[s, second[t]];
      real error = reward[t] - value;
      leads[t - from + 1, 1] = fmax(q2[1, 1], q2[1, 2]) - fmax(q2[2, 1], q2[2, 2]);
      leads[t - from + 1, 2] = q1[1] - q1[2];
      second_lead[t - from + 1] = q2[s, 1] - q2[s, 2];
      q1[c] = fma(a1, fma(trace, error, value) - q1[c], q1[c]);
      q2[s, second[t]] = fma(a2, error, value);
    }
    // 0.4 is the chance of the common transition less that of the rare one.
    is_first_one[from:to] ~ bernoulli_logit_glm(leads, 0, [0.4 * beta1 * w, beta1 * (1 - w), stickiness]');
    is_second_one[from:to] ~ bernoulli_logit(beta2 * second_lead);
  }
}

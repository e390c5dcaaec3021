/* Fits a line by gradient descent. docs/ahead-of-time.md has the commands that build this. */

#include "loss.h"

enum { points = 100000, steps = 400 };

int main(void) {
  static double x[points], y[points];
  for (int i = 0; i < points; ++i) {
    x[i] = (double)i / points;
    y[i] = 3 * x[i] - 1;
  }
  AdSession session = {.threads = 2};
  double line[2] = {0, 0}, gradient[2];
  for (int step = 0; step < steps; ++step) {
    if (ad_loss_grad(&session, line, x, points, y, points, gradient) != AD_OK) {
      fprintf(stderr, "%s\n", session.message);
      return 1;
    }
    for (int i = 0; i < 2; ++i)
      line[i] -= 0.5 / points * gradient[i];
  }
  printf("slope %.4f, offset %.4f\n", line[0], line[1]);
  adClose(&session);
  return 0;
}

/* Finds the two noise levels of a moving point from its measured positions:

     python save.py kalman.o && cc -I. fit.c kalman.o -lm -o fit && ./fit */

#include <math.h>

#include "kalman.h"

enum { samples = 20000, steps = 200 };

/* By the method of Box and Muller. */
static double drawNormal(void) {
  static uint64_t state = 1;
  double uniform[2];
  for (int i = 0; i < 2; ++i) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    uniform[i] = ((double)(state >> 11) + 0.5) * 0x1p-53;
  }
  return sqrt(-2 * log(uniform[0])) * cos(2 * acos(-1) * uniform[1]);
}

int main(void) {
  static double positions[samples][2];
  for (int axis = 0; axis < 2; ++axis) {
    double position = 0, velocity = 0;
    for (int i = 0; i < samples; ++i) {
      position += velocity;
      velocity += 0.2 * drawNormal();
      positions[i][axis] = position + 1.5 * drawNormal();
    }
  }
  AdSession session = {0};
  double kick = 0, sensor = 0, surprise, kickSlope, sensorSlope;
  for (int step = 0; step < steps; ++step) {
    if (ad_kalman(&session, &kick, &sensor, *positions, samples, &surprise, &kickSlope,
                  &sensorSlope) != AD_OK) {
      fprintf(stderr, "%s\n", session.message);
      return 1;
    }
    kick -= 0.3 * kickSlope;
    sensor -= 0.3 * sensorSlope;
  }
  printf("standard deviations: %.3f %.3f\n", exp(kick), exp(sensor));
  adClose(&session);
  return 0;
}

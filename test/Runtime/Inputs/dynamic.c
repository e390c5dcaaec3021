#include "dynamic.h"

int main(void) {
  AdSession session = {0};
  float x[] = {3, 7}, *y = NULL;
  int64_t size = 0;
  if (ad_doubled(&session, x, 2, 1, &y, &size) == AD_OK)
    printf("%d values: %g %g %g %g\n", (int)size, y[0], y[1], y[2], y[3]);
  free(y);
  AdStatus status = ad_doubled(&session, x, 2, -1, &y, &size);
  printf("status %d: %s\n", status, session.message);
  adClose(&session);
  return 0;
}

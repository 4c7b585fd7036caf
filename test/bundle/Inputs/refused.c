#include "new.h"
#include "old.h"

#include <stdio.h>

int main(void) {
  const char *error;
  if (!old_create(0, &error) || !new_create(0, &error))
    puts(error);
  return 0;
}

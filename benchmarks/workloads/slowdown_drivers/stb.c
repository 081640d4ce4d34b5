// Encodes a generated image in four formats, decodes each file, and scales the result to a thumbnail.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

enum { WIDTH = 384, HEIGHT = 256, CHANNELS = 3, THUMBNAIL_WIDTH = 96, THUMBNAIL_HEIGHT = 64 };

static unsigned char pixels[HEIGHT][WIDTH][CHANNELS];
static unsigned char encoded[2 * sizeof pixels];
static int encoded_size;

// Gradients, sharp edges and noise, so that the image compresses about as well as a photograph.
static void generate_image(void) {
  unsigned random_state = 1;
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      random_state = random_state * 1664525 + 1013904223;
      pixels[y][x][0] = x / 2 + (random_state >> 29);
      pixels[y][x][1] = y * 3 / 4 + (random_state >> 30);
      pixels[y][x][2] = (x / 48 + y / 32) % 2 ? 200 : 40;
    }
}

static void append_bytes(void *context, void *data, int size) {
  (void)context;
  memcpy(encoded + encoded_size, data, size);
  encoded_size += size;
}

// Prints the file in `encoded` and its thumbnail, then empties `encoded`.
static void print_file_and_thumbnail(void) {
  static unsigned char thumbnail[THUMBNAIL_HEIGHT * THUMBNAIL_WIDTH * CHANNELS];
  int width, height;
  unsigned char *decoded = stbi_load_from_memory(encoded, encoded_size, &width, &height, NULL, CHANNELS);
  if (!decoded) {
    fprintf(stderr, "stbi_load_from_memory failed: %s\n", stbi_failure_reason());
    exit(1);
  }
  stbir_resize_uint8(decoded, width, height, 0, thumbnail, THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT, 0, CHANNELS);
  stbi_image_free(decoded);
  fwrite(encoded, 1, encoded_size, stdout);
  fwrite(thumbnail, 1, sizeof thumbnail, stdout);
  encoded_size = 0;
}

int main(void) {
  generate_image();
  stbi_write_png_to_func(append_bytes, NULL, WIDTH, HEIGHT, CHANNELS, pixels, 0);
  print_file_and_thumbnail();
  stbi_write_jpg_to_func(append_bytes, NULL, WIDTH, HEIGHT, CHANNELS, pixels, 85);
  print_file_and_thumbnail();
  stbi_write_bmp_to_func(append_bytes, NULL, WIDTH, HEIGHT, CHANNELS, pixels);
  print_file_and_thumbnail();
  stbi_write_tga_to_func(append_bytes, NULL, WIDTH, HEIGHT, CHANNELS, pixels);
  print_file_and_thumbnail();
}

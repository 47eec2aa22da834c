// Images for a message, within the limits that StartRun has.
import type { Of } from "../../api/client";

const MAX_IMAGES = 20;
const MAX_BYTES = 20 << 20;
export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"];

export async function readImages(files: File[], others: Of<"ImageFile">[]): Promise<Of<"ImageFile">[]> {
  const wrong = files.find((file) => !IMAGE_TYPES.includes(file.type));
  if (wrong) {
    throw new Error(`${wrong.name} is not a PNG, JPEG, GIF, WebP or BMP image. Attach a file of the workspace with @.`);
  }
  const sizes = [...files.map((file) => file.size), ...others.map((image) => image.data.length * 0.75)];
  if (sizes.length > MAX_IMAGES || sizes.reduce((sum, size) => sum + size, 0) > MAX_BYTES) {
    throw new Error(`A message has at most ${MAX_IMAGES} images, of ${MAX_BYTES >> 20} MiB together.`);
  }
  return Promise.all(files.map(async (file) => ({ name: file.name, data: await base64(file) })));
}

function base64(file: File) {
  return new Promise<string>((done, fail) => {
    const reader = new FileReader();
    reader.onload = () => done(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => fail(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

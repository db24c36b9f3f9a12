const FLOAT4_OID = 700;

// Encodes an Array or a typed array as a binary real[]. Plain arrays bind without this, but as slower text.
function realArray(vector) {
  // Five words: dimensions, has NULLs, element type, length, first subscript. Then each size and value.
  const bytes = Buffer.allocUnsafe(20 + 8 * vector.length);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (const [i, word] of [1, 0, FLOAT4_OID, vector.length, 1].entries()) {
    view.setInt32(4 * i, word);
  }
  for (let i = 0; i < vector.length; i++) {
    view.setInt32(20 + 8 * i, 4);
    view.setFloat32(24 + 8 * i, vector[i]);
  }
  return bytes;
}

module.exports = { realArray };

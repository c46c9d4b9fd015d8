// Keeps every frame of a film, in buffers that lie outside JavaScript's own heap.
const film = [];

function decodeFrame() {
    return Buffer.alloc(1 << 20);
}

function loadScene() {
    for (let i = 0; i < 30; i++)
        film.push(decodeFrame());
}

loadScene();

// Draws the scene that scene.py describes in meshcat's viewer, and plays it with meshcat's animator.
"use strict";

const { THREE } = MeshCat;
const element = (id) => document.getElementById(id);
const scene = JSON.parse(element("scene").textContent);

// The first six are Okabe and Ito's, which colour-blind readers can tell apart.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const colorOf = (group) => PALETTE[group] ?? `hsl(${Math.round(group * 137.5) % 360}, 55%, ${35 + (group % 3) * 12}%)`;
const PROP_STYLES = {
  Sphere: { color: "#b5524b", opacity: 0.7 },
  Box: { color: "#b5524b", opacity: 0.7 },
  Floor: { color: "#b9ad98", opacity: 0.45 },
  ViaPoint: { color: "#7b3fb8", opacity: 1 },
  Tube: { color: "#2aa889", opacity: 0.28 },
};
const REST_AT_END = 0.6; // seconds before the loop starts again

const vector = (values, start = 0) => new THREE.Vector3().fromArray(values, start);
const vectors = (values) => Array.from({ length: values.length / 3 }, (_, row) => vector(values, 3 * row));
const matrix = (values) => new THREE.Matrix4().fromArray(values);

const outline = vectors(scene.outline);
const bounds = new THREE.Box3().setFromPoints(outline);
const middle = bounds.getCenter(new THREE.Vector3());
const extent = Math.max(...bounds.getSize(new THREE.Vector3()).toArray());
const duration = Math.max(...scene.motions.map((motion) => motion.times.at(-1)));

// Shapes

function geometryOf(shape) {
  const geometry = {
    box: () => new THREE.BoxGeometry(1, 1, 1),
    sphere: () => new THREE.SphereGeometry(0.5, 32, 20),
    cylinder: () => new THREE.CylinderGeometry(0.5, 0.5, 1, 32).rotateX(Math.PI / 2),
    mesh: () => new THREE.BufferGeometry()
      .setAttribute("position", new THREE.Float32BufferAttribute(shape.vertices, 3))
      .setIndex(shape.faces),
  }[shape.kind]();
  return geometry.applyMatrix4(matrix(shape.matrix));
}

function paint(color, options = {}) {
  return new THREE.MeshPhongMaterial({ color, specular: 0x181818, shininess: 40, side: THREE.DoubleSide, ...options });
}

// Surfaces that coincide would flicker, or one would hide the rest. Instead the labels take turns at
// being slightly nearer to the camera, by the geometry's `stripe` coordinate.
function stripedPaint(group) {
  const material = paint(colorOf(group));
  material.defines = { GROUP: group.toFixed(1), GROUPS: scene.labels.length.toFixed(1) };
  material.extensions = { fragDepth: true };
  material.onBeforeCompile = (shader) => {
    shader.vertexShader = shader.vertexShader.replace(
      "void main() {", "attribute float stripe; varying float vStripe; void main() { vStripe = stripe;");
    shader.fragmentShader = shader.fragmentShader.replace("void main() {", `varying float vStripe; void main() {
      float turn = floor(mod(vStripe + GROUP, GROUPS)) / GROUPS;
      gl_FragDepthEXT = gl_FragCoord.z - 0.006 * turn * (1.0 - gl_FragCoord.z);`);
  };
  return material;
}

function solid(geometry, material) {
  // three.js shades a mesh that has no normals by its faces, if the material says so.
  if (!geometry.attributes.normal) {
    const { defines, extensions, onBeforeCompile } = material;
    material = Object.assign(material.clone(), { defines, extensions, onBeforeCompile, flatShading: true });
  }
  return Object.assign(new THREE.Mesh(geometry, material), { castShadow: !material.transparent });
}

// Only the nearest surface is blended, so that overlapping shapes look like one.
function translucent(geometry, color, opacity, order) {
  const options = { transparent: true, opacity, side: THREE.FrontSide };
  return [paint(color, { ...options, colorWrite: false }), paint(color, options)].map((material, pass) =>
    Object.assign(solid(geometry, material), { renderOrder: 2 * order + pass }));
}

function child(parent, transform) {
  const group = new THREE.Group();
  if (transform) group.applyMatrix4(transform);
  parent.add(group);
  return group;
}

// Motions

const bodyGeometries = scene.bodies.map((body) => body.shapes.map((shape) => {
  const geometry = geometryOf(shape);
  const along = vector(body.lengthwise).divideScalar(extent * (scene.axes ? 0.02 : 0.05));
  const stripes = vectors(geometry.attributes.position.array).map((point) => point.dot(along) + 0.013);
  return geometry.setAttribute("stripe", new THREE.Float32BufferAttribute(stripes, 1));
}));

// Builds the tree of bodies, and returns for each the node that turns about, or slides along, its own z.
function buildFigure(root, dress) {
  const frames = [root];
  return scene.bodies.map((body, index) => {
    const joint = child(child(frames[body.parent], matrix(body.placement).multiply(matrix(body.axis))));
    const frame = child(joint, matrix(body.axis).invert());
    for (const geometry of bodyGeometries[index]) frame.add(...dress(geometry));
    frames.push(frame);
    return { joint, property: body.turns ? "rotation" : "position" };
  });
}

// A tube along the hand's path, striped by the distance from one point, so that retraced paths agree.
function traceOf(points) {
  const radius = extent * (scene.motions.length > 6 ? 0.0018 : 0.0035);
  const path = vectors(points);
  const kept = [0];
  path.forEach((point, index) => point.distanceTo(path[kept.at(-1)]) > radius / 2 && kept.push(index));
  if (kept.length < 2) return null;
  const curve = new THREE.CatmullRomCurve3(kept.map((index) => path[index]));
  curve.getUtoTmapping = (fraction) => fraction; // one ring of the tube for each point
  const sides = 6;
  const geometry = new THREE.TubeGeometry(curve, kept.length - 1, radius, sides);
  const origin = vector(scene.motions[0].traces.at(-1));
  const stripes = kept.flatMap((index) => Array(sides + 1).fill(path[index].distanceTo(origin) / (0.02 * extent)));
  return geometry.setAttribute("stripe", new THREE.Float32BufferAttribute(stripes, 1));
}

function drawMotions(viewer) {
  const root = new THREE.Group();
  const groups = scene.labels.map(() => child(root));
  const paints = scene.labels.map((_, group) => stripedPaint(group));
  const tracks = scene.motions.flatMap((motion) => {
    for (const trace of motion.traces.map(traceOf).filter(Boolean)) {
      groups[motion.group].add(solid(trace, paints[motion.group]));
    }
    if (!motion.joints.length) return [];
    const joints = buildFigure(child(groups[motion.group]), (geometry) => [solid(geometry, paints[motion.group])]);
    return joints.map(({ joint, property }, index) => (
      { name: `${joint.uuid}.${property}[z]`, type: "number", times: motion.times, values: motion.joints[index] }));
  });
  // The first motion's first and last poses stay as faint ghosts.
  for (const key of [0, -1]) {
    buildFigure(child(groups[scene.motions[0].group]), (geometry) => translucent(geometry, "#7d8896", 0.16, 1))
      .forEach(({ joint, property }, index) => (joint[property].z = scene.motions[0].joints[index].at(key)));
  }
  for (const shape of scene.base) root.add(solid(geometryOf(shape), paint("#8b95a1")));
  viewer.set_object(["Motions"], root);
  const clip = { name: "motions", fps: 1, duration: duration + REST_AT_END, tracks };
  viewer.set_animation([{ path: ["Motions"], clip }], { repetitions: Infinity });
  groups.forEach((group, index) => addLegendRow(viewer, scene.labels[index], colorOf(index), group));
}

// Surroundings

function drawProps(viewer) {
  const root = new THREE.Group();
  const groups = new Map();
  for (const { kind, label, shapes } of scene.props) {
    const { color, opacity } = PROP_STYLES[kind];
    const key = color + label;
    if (!groups.has(key)) {
      groups.set(key, child(root));
      addLegendRow(viewer, label, color, groups.get(key));
    }
    const order = { Floor: 0, Tube: 3 }[kind] ?? 2;
    for (const geometry of shapes.map(geometryOf)) {
      groups.get(key).add(...(opacity < 1 ? translucent(geometry, color, opacity, order) : [solid(geometry, paint(color))]));
    }
  }
  viewer.set_object(["Props"], root);
}

function drawGround(viewer) {
  const decade = 10 ** Math.floor(Math.log10(extent / 6));
  const step = decade * [5, 2, 1].find((factor) => factor * decade <= extent / 5.999);
  const cells = 2 * Math.ceil((0.8 * extent) / step);
  const ground = new THREE.Group();
  const floors = scene.props.filter(({ kind }) => kind === "Floor").map(({ shapes }) => shapes[0].matrix[14]);
  const height = Math.min(bounds.min.z, ...floors) - 0.003 * extent;
  ground.position.set(step * Math.round(middle.x / step), step * Math.round(middle.y / step), height);
  const shade = new THREE.Mesh(new THREE.PlaneGeometry(4 * extent, 4 * extent),
    new THREE.ShadowMaterial({ opacity: 0.1, depthWrite: false }));
  shade.receiveShadow = true;
  ground.add(new THREE.GridHelper(cells * step, cells, 0xd3d9e0, 0xd3d9e0).rotateX(Math.PI / 2), shade);
  viewer.set_object(["Grid"], ground);
  viewer.set_object(["Axes"], scene.axes ? new THREE.AxesHelper(step) : new THREE.Group());
  addNote(`Grid: ${Number(step.toPrecision(1))} ${scene.unit}`.trim() + ".");
}

function addLights(viewer) {
  const toward = vector(scene.direction);
  const sun = new THREE.DirectionalLight(0xffffff, 0.34);
  sun.position.set(0.35 * toward.x - 0.2, 0.35 * toward.y + 0.1, 1).setLength(2 * extent).add(middle);
  sun.target.position.copy(middle);
  sun.castShadow = true;
  sun.shadow.mapSize.set(1024, 1024);
  Object.assign(sun.shadow.camera,
    { left: -extent, right: extent, top: extent, bottom: -extent, near: extent / 2, far: 5 * extent });
  const lamp = new THREE.DirectionalLight(0xffffff, 0.32);
  lamp.position.copy(toward);
  viewer.delete_path(["Lights"]);
  viewer.set_object(["Lights"], new THREE.Group().add(sun, sun.target, lamp, new THREE.AmbientLight(0xffffff, 0.44)));
}

// Camera

// Moves the camera along the view direction until the outline just fits beside the legend and controls.
function frame(viewer) {
  const { camera, controls } = viewer;
  const [width, height] = [Math.max(innerWidth, 200), Math.max(innerHeight, 200)];
  Object.assign(camera, { fov: 28, near: extent / 20, far: extent * 500 });
  // meshcat's camera lives in a frame whose y axis points up.
  const upright = ({ x, y, z }) => new THREE.Vector3(x, z, -y);
  const back = upright(vector(scene.direction)).normalize();
  const right = new THREE.Vector3(0, 1, 0).cross(back).normalize();
  const up = back.clone().cross(right);
  const points = outline.map(upright);
  const slope = Math.tan(THREE.MathUtils.degToRad(camera.fov / 2)) / (height / 2); // per pixel

  // Along each screen axis, the camera's (shift, depth) at which the outline touches both margins.
  function fit(axis, pixels, marginBelow, marginAbove) {
    const [below, above] = [marginBelow, marginAbove].map((margin) => slope * (pixels / 2 - margin));
    const high = Math.max(...points.map((point) => point.dot(axis) + above * point.dot(back)));
    const low = Math.min(...points.map((point) => point.dot(axis) - below * point.dot(back)));
    return { depth: (high - low) / (above + below), shift: (depth) => (high + low + (below - above) * depth) / 2 };
  }
  const legend = element("legend").getBoundingClientRect();
  const vertical = fit(up, height, 64, 20);
  const centred = fit(right, width, legend.right + 8, legend.right + 8);
  const fitsCentred = centred.depth <= vertical.depth && 2 * legend.right + 16 < width;
  const across = fitsCentred ? centred : fit(right, width, legend.right + 8, 20);
  const depth = Math.max(across.depth, vertical.depth);
  camera.position.copy(back).multiplyScalar(depth)
    .addScaledVector(right, across.shift(depth)).addScaledVector(up, vertical.shift(depth));
  controls.target.copy(camera.position).addScaledVector(back, upright(middle).dot(back) - depth);
  viewer.set_3d_pane_size();
}

// Legend and controls. Users' text goes in as text, never as markup.

function addLegendRow(viewer, label, color, object) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: true });
  box.style.color = color;
  box.onchange = () => {
    object.visible = box.checked;
    viewer.set_dirty();
  };
  element("legend").appendChild(document.createElement("label")).append(box, label);
}

function addNote(text) {
  element("legend").appendChild(document.createElement("p")).append(text);
}

function connectControls({ animator }) {
  element("seek").max = duration;
  element("play").onclick = () => (animator.playing ? animator.pause() : animator.play());
  element("speed").onchange = ({ target }) => (animator.mixer.timeScale = Number(target.value));
  element("seek").oninput = ({ target }) => {
    animator.pause();
    animator.seek(Number(target.value));
  };
  (function refresh() {
    const time = Math.min(animator.actions[0].time, duration);
    const texts = { clock: `${time.toFixed(2)} / ${duration.toFixed(2)} s`, play: animator.playing ? "Pause" : "Play" };
    for (const [id, text] of Object.entries(texts)) if (element(id).textContent !== text) element(id).textContent = text;
    element("seek").value = time;
    requestAnimationFrame(refresh);
  })();
}

function start() {
  document.title = document.querySelector("h1").textContent = scene.title;
  let viewer;
  try {
    viewer = window.viewer = new MeshCat.Viewer(element("pane"));
  } catch {
    return addNote("This browser has no WebGL. Switch it on, or open the page in another browser.");
  }
  viewer.hide_background();
  drawMotions(viewer);
  drawProps(viewer);
  addLights(viewer);
  if (scene.labels.length > 1) addNote("Striped where they coincide.");
  drawGround(viewer);
  scene.notes.forEach(addNote);
  connectControls(viewer);
  const reframe = () => frame(viewer);
  reframe();
  addEventListener("resize", reframe);
  viewer.controls.addEventListener("start", () => removeEventListener("resize", reframe));
}

start();

// Draws the scene that scene.py describes in meshcat's viewer, and plays it with meshcat's animator.
"use strict";

const { THREE } = MeshCat;
const element = (id) => document.getElementById(id);
const scene = JSON.parse(element("scene").textContent);

// The first six are Okabe and Ito's, which colour-blind readers can tell apart.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const colorOf = (group) => scene.colors[group] ?? PALETTE[group] ??
  `hsl(${Math.round(group * 137.5) % 360}, 55%, ${35 + (group % 3) * 12}%)`;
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
const embedded = window !== window.top;
const isShell = (group) => group === 0 && scene.labels.length > 1;
let duration; // of the take that is playing

// Shapes

// With a margin, the shape is that much larger on every side.
function geometryOf(shape, margin = 0) {
  const geometry = {
    box: () => new THREE.BoxGeometry(1, 1, 1),
    sphere: () => new THREE.SphereGeometry(0.5, 32, 20),
    cylinder: () => new THREE.CylinderGeometry(0.5, 0.5, 1, 32).rotateX(Math.PI / 2),
    mesh: () => new THREE.BufferGeometry()
      .setAttribute("position", new THREE.Float32BufferAttribute(shape.vertices, 3))
      .setIndex(shape.faces),
  }[shape.kind]();
  if (margin) {
    geometry.computeBoundingBox();
    const [centre, size] = ["getCenter", "getSize"].map((get) => geometry.boundingBox[get](new THREE.Vector3()));
    const sides = size.multiply(new THREE.Vector3().setFromMatrixScale(matrix(shape.matrix))).toArray();
    geometry.center().scale(...sides.map((side) => 1 + (2 * margin) / Math.max(side, margin)));
    geometry.translate(...centre.toArray());
  }
  return geometry.applyMatrix4(matrix(shape.matrix));
}

function paint(color, options = {}) {
  return new THREE.MeshPhongMaterial({ color, specular: 0x181818, shininess: 40, side: THREE.DoubleSide, ...options });
}

// Surfaces that coincide would flicker, so labels are moved towards the camera by slightly different amounts.
// Bodies keep the legend's order. Traces take turns along their `stripe` coordinate, so that all are seen.
function rankedPaint(group) {
  const material = paint(colorOf(group));
  material.defines = { GROUP: group.toFixed(1), GROUPS: scene.labels.length.toFixed(1) };
  material.extensions = { fragDepth: true };
  material.onBeforeCompile = (shader) => {
    shader.vertexShader = shader.vertexShader.replace(
      "void main() {", "attribute float stripe; varying float vStripe; void main() { vStripe = stripe;");
    shader.fragmentShader = shader.fragmentShader.replace("void main() {", `varying float vStripe; void main() {
      float turn = floor(mod(vStripe + GROUP + 0.5, GROUPS)) / GROUPS;
      gl_FragDepthEXT = gl_FragCoord.z - 0.006 * (1.0 - turn) * (1.0 - gl_FragCoord.z);`);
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

// Only the nearest surface is blended, so that overlapping shapes look like one. That hides what comes later
// in the `order` and lies behind, so obstacles come first and the faint poses last.
function translucent(geometry, color, opacity, order, side = THREE.FrontSide) {
  const options = { transparent: true, opacity, side };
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

const [bodyGeometries, shellGeometries] = [0, 0.007 * extent].map((margin) =>
  scene.bodies.map((body) => body.shapes.map((shape) => geometryOf(shape, margin))));

// Builds the tree of bodies, and returns for each the node that turns about, or slides along, its own z.
function buildFigure(root, geometries, meshesOf) {
  const frames = [root];
  return scene.bodies.map((body, index) => {
    const joint = child(child(frames[body.parent], matrix(body.placement).multiply(matrix(body.axis))));
    const frame = child(joint, matrix(body.axis).invert());
    for (const geometry of geometries[index]) frame.add(...meshesOf(geometry));
    frames.push(frame);
    return { joint, property: body.turns ? "rotation" : "position" };
  });
}

// A tube along the hand's path, striped by the distance from one point, so that retraced paths agree.
function traceOf(points) {
  const radius = extent * (scene.motions.length > 6 * scene.takes.length ? 0.0018 : 0.0035);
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

// The far side of a larger shell leaves a solid figure inside it in its own colour.
function buildMotion(node, { group, joints, times, traces }, material) {
  for (const trace of traces.map(traceOf).filter(Boolean)) node.add(solid(trace, material));
  if (!joints.length) return [];
  const figure = isShell(group)
    ? buildFigure(node, shellGeometries, (geometry) => translucent(geometry, colorOf(group), 0.5, 2, THREE.BackSide))
    : buildFigure(node, bodyGeometries, (geometry) => [solid(geometry, material)]);
  return figure.map(({ joint, property }, index) => (
    { name: `${joint.uuid}.${property}[z]`, type: "number", times, values: joints[index] }));
}

function buildEnds(node, { joints }) {
  for (const key of [0, -1]) {
    buildFigure(Object.assign(child(node), { name: "end" }), bodyGeometries, (each) => translucent(each, "#7d8896", 0.16, 4))
      .forEach(({ joint, property }, index) => (joint[property].z = joints[index].at(key)));
  }
}

// Returns the function that plays a take.
function drawMotions(viewer) {
  const root = new THREE.Group();
  const groups = scene.labels.map(() => child(root));
  const paints = scene.labels.map((_, group) => rankedPaint(group));
  const built = scene.motions.map((motion) => {
    const node = child(groups[motion.group]);
    return { ...motion, node, tracks: buildMotion(node, motion, paints[motion.group]) };
  });
  scene.takes.forEach((_, take) => {
    const motion = built.find((each) => each.take === take && each.group === scene.ends);
    if (motion) buildEnds(motion.node, motion);
  });
  for (const shape of scene.base) root.add(solid(geometryOf(shape), paint("#8b95a1")));
  viewer.set_object(["Motions"], root);
  const rows = groups.map((group, index) => {
    group.visible = !scene.hidden[index];
    return addLegendRow(viewer, scene.labels[index], colorOf(index), group);
  });
  return (take) => {
    const own = built.filter((each) => each.take === take);
    for (const each of built) each.node.visible = each.take === take;
    rows.forEach((row, group) => row.toggleAttribute("data-absent", !own.some((each) => each.group === group)));
    element("seek").max = duration = Math.max(...own.map(({ times }) => times.at(-1)));
    const clip = { name: "motions", fps: 1, duration: duration + REST_AT_END, tracks: own.flatMap(({ tracks }) => tracks) };
    viewer.set_animation([{ path: ["Motions"], clip }], { repetitions: Infinity });
    viewer.animator.mixer.timeScale = Number(element("speed").value);
    viewer.animator.mixer.update(0);
  };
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
    for (const geometry of shapes.map((shape) => geometryOf(shape))) {
      const meshes = kind === "Tube" ? translucent(geometry, color, opacity, 3) : [solid(geometry, paint(color,
        { opacity, transparent: opacity < 1, depthWrite: opacity === 1, side: THREE.FrontSide }))];
      groups.get(key).add(...meshes);
    }
  }
  viewer.set_object(["Props"], root);
  return root;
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
  const onTop = legend.right > width / 2 && width <= 600; // as page.html puts it in a narrow window
  const beside = onTop ? 10 : legend.right + 8;
  const vertical = fit(up, height, 64, onTop ? Math.min(legend.bottom + 8, height / 2 - 20) : 20);
  const centred = fit(right, width, beside, beside);
  const fitsCentred = onTop || (centred.depth <= vertical.depth && 2 * beside < width);
  const across = fitsCentred ? centred : fit(right, width, beside, 20);
  const depth = Math.max(across.depth, vertical.depth);
  camera.position.copy(back).multiplyScalar(depth)
    .addScaledVector(right, across.shift(depth)).addScaledVector(up, vertical.shift(depth));
  controls.target.copy(camera.position).addScaledVector(back, upright(middle).dot(back) - depth);
  viewer.set_3d_pane_size();
}

// Legend and controls. Users' text goes in as text, never as markup.

function addLegendRow(viewer, label, color, object) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: object.visible });
  box.style.color = color;
  box.onchange = () => {
    object.visible = box.checked;
    viewer.set_dirty();
  };
  const row = element("labels").appendChild(document.createElement("label"));
  row.append(box, label);
  return row;
}

function addNote(text, where = "notes") {
  element(where).appendChild(document.createElement("p")).append(text);
}

// Inside another page, the wheel and one finger scroll that page.
function releaseScrolling() {
  addEventListener("wheel", (event) => event.ctrlKey || event.metaKey || event.stopPropagation(), { capture: true });
  for (const type of ["touchstart", "touchmove"]) {
    addEventListener(type, (event) => event.touches.length > 1 || event.stopPropagation(), { capture: true });
  }
  element("pane").querySelector("canvas").style.touchAction = "pan-y";
}

function connectControls({ animator }) {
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
    return addNote("This browser has no WebGL. Switch it on, or open the page in another browser.", "remarks");
  }
  viewer.hide_background();
  const [play, props] = [drawMotions(viewer), drawProps(viewer)];
  addLights(viewer);
  scene.remarks.forEach((text) => addNote(text, "remarks"));
  if (isShell(0)) addNote(`Translucent: ${scene.labels[0]}.`);
  addNote(`Faint poses: the start and the end of ${scene.labels[scene.ends]}.`);
  addNote(`Drag to turn, drag with the right button to pan, and ${embedded ? "hold Ctrl and " : ""}scroll to zoom.`);
  drawGround(viewer);
  scene.notes.forEach((text) => addNote(text));
  element("notes").open = innerWidth > 600 && scene.labels.length < 6;
  element("take").append(...scene.takes.map((name) => new Option(name)));
  element("take").hidden = scene.takes.length < 2;
  element("take").onchange = ({ target }) => {
    props.visible = target.selectedIndex === 0;
    play(target.selectedIndex);
  };
  play(0);
  connectControls(viewer);
  if (embedded) releaseScrolling();
  const reframe = () => frame(viewer);
  element("reset").onclick = () => {
    reframe();
    addEventListener("resize", reframe);
  };
  element("reset").click();
  viewer.controls.addEventListener("start", () => removeEventListener("resize", reframe));
}

start();

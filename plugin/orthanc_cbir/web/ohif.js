// Adds "Find similar cases" to OHIF's toolbar. Append it to OHIF's configuration script, or use it
// alone as the `UserConfiguration` of Orthanc's OHIF plugin, which supplies the data source.

// Used alone, it replaces that plugin's own script, and so has the same settings. Its list of hotkeys
// is left out, since OHIF no longer reads one from here.
window.config ??= {
  extensions: [],
  modes: [],
  customizationService: {},
  httpErrorHandler: (error) => console.warn(error.status || error),
  maxNumberOfWebWorkers: 3,
  maxNumRequests: { interaction: 100, thumbnail: 75, prefetch: 25 },
  omitQuotationForMultipartRequest: true,
  showCPUFallbackMessage: true,
  showLoadingIndicator: true,
  showStudyList: true,
  showWarningMessageForCrossOrigin: true,
  strictZSpacingForVolumeViewport: true,
};

(() => {
  const LABEL = "Find similar cases";
  // Of the picture's width and height. A smaller measurement is a slip of the mouse.
  const LEAST_SIDE = 0.002;
  // Read now, since OHIF takes it out of its address.
  const token = new URLSearchParams(location.search).get("token");
  let arrival;

  // Orthanc's plugin serves OHIF one level below Orthanc's root, also behind a proxy.
  function orthancRoot() {
    const { cbirOrthancUrl, routerBasename } = window.config;
    const folder = (path) => new URL(path.replace(/\/?$/, "/"), location.href);
    return cbirOrthancUrl ? folder(cbirOrthancUrl) : new URL("..", folder(routerBasename || "/"));
  }

  function libraries(extensionManager) {
    const common = "@ohif/extension-cornerstone.utilityModule.common";
    return extensionManager.getModuleEntry(common).exports.getCornerstoneLibraries();
  }

  function identify(imageId, extensionManager) {
    const { cornerstone } = libraries(extensionManager);
    // OHIF counts frames from 1.
    const number = /(?:\/frames\/|[?&]frame=)(\d+)/.exec(imageId)?.[1] ?? 1;
    return { uid: cornerstone.metaData.get("instance", imageId)?.SOPInstanceUID, frame: number - 1 };
  }

  const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
  const minus = (a, b) => a.map((value, axis) => value - b[axis]);
  const middle = (a, b) => a.map((value, axis) => (value + b[axis]) / 2);
  const around = (centre, reach) => [minus(centre, reach), centre.map((value, axis) => value + reach[axis])];

  function circle([centre, rim]) {
    const radius = Math.hypot(...minus(rim, centre));
    return around(centre, [radius, radius]);
  }

  // Two diameters at a right angle. They need not halve each other: each tells where the centre is along itself.
  function ellipse([a, b, c, d]) {
    const [first, second] = [minus(b, a), minus(d, c)];
    const shift = dot(minus(middle(c, d), middle(a, b)), second) / dot(second, second);
    const centre = middle(a, b).map((value, axis) => value + shift * second[axis]);
    return [a, b, c, d, ...around(centre, [0, 1].map((axis) => Math.hypot(first[axis], second[axis]) / 2))];
  }

  // The tools that measure a lesion. Each turns its points into some that span the lesion's box.
  const SPANS = {
    Length: ([from, to]) => circle([middle(from, to), to]),
    CircleROI: circle,
    EllipticalROI: ellipse,
    Bidirectional: ellipse,
    RectangleROI: (corners) => corners,
  };

  /** Gives points that span an annotation's lesion, in millimetres along the image's rows and columns. */
  function span({ metadata, data }, { origin, direction }) {
    // Cornerstone's `worldToImageCoords` would swap the sides of a pixel that is not square.
    const inPlane = (point) => [0, 3].map((start) => dot(minus([...point], origin), direction.slice(start, start + 3)));
    if (data.contour?.closed) return data.contour.polyline.map(inPlane);
    return SPANS[metadata.toolName]?.(data.handles.points.map(inPlane));
  }

  /** Gives an annotation's box in fractions of the stored picture, or null if it marks no lesion there. */
  function regionOf(annotation, viewport) {
    const grid = viewport.getImageData();
    const points = span(annotation, grid);
    if (!points) return null;
    // The origin is the middle of the first pixel, but its corner when Cornerstone draws without a GPU.
    const inset = viewport.useCPURendering ? 0 : 0.5;
    const corner = (pick) => [0, 1].map((axis) => {
      const millimetres = points.map((point) => point[axis]).reduce((a, b) => pick(a, b));
      return (millimetres / grid.spacing[axis] + inset) / grid.dimensions[axis];
    });
    const [low, high] = [corner(Math.min), corner(Math.max)];
    if (!middle(low, high).every((value) => value >= 0 && value <= 1)) return null;
    const start = low.map((value) => Math.max(value, 0));
    const sides = minus(high.map((value) => Math.min(value, 1)), start);
    return Math.min(...sides) >= LEAST_SIDE ? [...start, ...sides] : null;
  }

  /** Gives the region of the selected measurement on the shown slice, or else of the latest, if there is one. */
  function measuredRegion(viewport, measurementService, extensionManager) {
    // A slide or a video is not drawn on the grid of one stored picture.
    if (!["stack", "orthographic"].includes(viewport.type)) return null;
    const { annotation, utilities } = libraries(extensionManager).cornerstoneTools;
    // Only OHIF's list has them in the order in which they were drawn.
    const drawn = measurementService.getMeasurements().flatMap(({ uid }) => annotation.state.getAnnotation(uid) ?? []);
    const shown = utilities.planar.filterAnnotationsForDisplay(viewport, drawn);
    const selected = shown.filter(({ annotationUID }) => annotation.selection.isAnnotationSelected(annotationUID));
    return [...shown, ...selected].map((each) => regionOf(each, viewport)).findLast(Boolean);
  }

  function search(services, extensionManager) {
    const active = services.viewportGridService.getActiveViewportId();
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport(active);
    const imageId = viewport?.getCurrentImageId?.();
    const image = imageId && identify(imageId, extensionManager);
    if (!image?.uid) {
      const message = "Select a view that shows a slice as it was acquired.";
      services.uiNotificationService.show({ title: LABEL, message, type: "info" });
      return;
    }
    const page = new URL("cbir/app/", orthancRoot());
    page.search = new URLSearchParams({ SOPInstanceUID: image.uid, Frame: image.frame });
    const region = measuredRegion(viewport, services.measurementService, extensionManager);
    if (region) page.searchParams.set("Region", region.map((value) => value.toFixed(4)).join());
    // A fragment reaches no server's log. The page prefers Explorer 2's login to a token for one study.
    if (token) page.hash = new URLSearchParams({ token });
    window.open(page, "_blank", "noopener,noreferrer");
  }

  // OHIF's own address can name an instance, but not one of its frames.
  function showLinkedFrame({ cornerstoneViewportService: viewports }, commands, extensionManager) {
    const address = new URLSearchParams(location.search);
    const wanted = { uid: address.get("initialSopInstanceUID"), frame: Number(address.get("cbirFrame")) };
    if (!wanted.frame) return;
    arrival = viewports.subscribe(viewports.EVENTS.VIEWPORT_DATA_CHANGED, ({ viewportId }) => {
      const imageIds = viewports.getCornerstoneViewport(viewportId)?.getImageIds?.() ?? [];
      const imageIndex = imageIds.findIndex((imageId) => {
        const { uid, frame } = identify(imageId, extensionManager);
        return uid === wanted.uid && frame === wanted.frame;
      });
      if (imageIndex < 0) return;
      arrival.unsubscribe();
      commands.runCommand("jumpToImage", { imageIndex, viewport: { id: viewportId } });
    });
  }

  (window.config.extensions ??= []).push({
    id: "orthanc-cbir",
    onModeEnter({ servicesManager: { services }, commandsManager, extensionManager }) {
      const props = {
        icon: "icon-search",
        label: LABEL,
        commands: () => search(services, extensionManager),
        evaluate: "evaluate.action",
      };
      services.toolbarService.register([{ id: "FindSimilarCases", uiType: "ohif.toolButton", props }]);
      // After the mode has added its own buttons, so that those keep their places.
      queueMicrotask(() => services.toolbarService.updateSection("primary", ["FindSimilarCases"]));
      showLinkedFrame(services, commandsManager, extensionManager);
    },
    onModeExit() {
      arrival?.unsubscribe();
    },
  });
})();

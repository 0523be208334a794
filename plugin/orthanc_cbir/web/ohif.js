// Adds "Find similar cases" to OHIF's toolbar. Append it to OHIF's configuration script, or use it
// alone as the `UserConfiguration` of Orthanc's OHIF plugin, which supplies the data source.
window.config ??= { extensions: [], modes: [], showStudyList: true, maxNumberOfWebWorkers: 3 };

(() => {
  const LABEL = "Find similar cases";
  // Read now, since OHIF takes it out of its address.
  const token = new URLSearchParams(location.search).get("token");
  let arrival;

  // Orthanc's plugin serves OHIF one level below Orthanc's root, also behind a proxy.
  function orthancRoot() {
    const { cbirOrthancUrl, routerBasename } = window.config;
    const folder = (path) => new URL(path.replace(/\/?$/, "/"), location.href);
    return cbirOrthancUrl ? folder(cbirOrthancUrl) : new URL("..", folder(routerBasename || "/"));
  }

  function identify(imageId, extensionManager) {
    const common = "@ohif/extension-cornerstone.utilityModule.common";
    const { cornerstone } = extensionManager.getModuleEntry(common).exports.getCornerstoneLibraries();
    // OHIF counts frames from 1.
    const number = /(?:\/frames\/|[?&]frame=)(\d+)/.exec(imageId)?.[1] ?? 1;
    return { uid: cornerstone.metaData.get("instance", imageId)?.SOPInstanceUID, frame: number - 1 };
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
